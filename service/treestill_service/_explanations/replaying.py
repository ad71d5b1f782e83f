"""One stored explanation: fetched, replayed, or bundled to be checked elsewhere."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from treestill._attribute import Ask, Walker, changed_row
from treestill._base import DataError, ModelError
from treestill._evidence import Bundle, make_bundle, signed, whole_sha256, with_parts
from treestill._explain import (
    Attributions,
    Explainer,
    Mismatch,
    ReasonTable,
    Replay,
    attribute_again,
    format_of,
    replay,
)
from treestill_service._explanations.queries.proving import history_members, history_of, prove
from treestill_service._explanations.queries.stored import ExplanationRecord, find_explanation
from treestill_service._journal.notary import Notary
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.ids import timestamp
from treestill_service._platform.service import Service
from treestill_service._versions.black_boxes import BlackBoxes
from treestill_service._versions.catalogue import Catalogue, Explaining, ServedVersion
from treestill_service._versions.queries.versions import Version


@dataclass
class Recomputed:
    output: list[float] | None = None
    attributions: Attributions | None = None
    note: str = ""
    checked: list[str] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)


def recompute(service: Service, explaining: Explaining, stored: dict[str, Any], black_box: bool) -> Recomputed:
    """The stored record may have been tampered with. What cannot be read of it is left for the replay to name."""
    served, explainer, walker, *_ = explaining
    is_run = black_box and stored.get("black_box") is not None
    with service[BlackBoxes].asking(served) if is_run else contextlib.nullcontext() as ask:
        return _recompute(served, explainer, stored, ask, walker)


def _recompute(
    served: ServedVersion, explainer: Explainer, stored: dict[str, Any], ask: Ask | None, walker: Walker | None
) -> Recomputed:
    again, given = Recomputed(), stored.get("attributions")
    try:
        rows = served.reader.read([stored.get("instance")])
        again.output = ask(rows.columns)[0].tolist() if ask else None
    except (DataError, ModelError) as error:
        return Recomputed(note=f" It could not be run: {error}" if ask else "")
    is_due = explainer.attributor is not None and stored.get("review_causes") != ["unanswered"]
    if format_of(stored) > 1 and is_due != (given is not None):
        again.mismatches.append({"field": "attributions", "stored": given, "recomputed": None})
    elif explainer.attributor and given:
        try:
            needs_rows = given["budget"] or given.get("method") == "sampled"
            if (walker or not needs_rows) and (ask or not given["budget"]):
                again.attributions = attribute_again(explainer, stored, rows, ask, walker)
            elif walker is None:
                again.note += " The background rows have been purged."
            if ask and stored.get("counterfactuals"):
                for index, offer in enumerate(stored["counterfactuals"]):
                    changed = changed_row(explainer.attributor.proxy.groups, rows.row(0), offer["changes"])
                    output, answer = ask(served.reader.read([changed]).columns)[0].tolist(), offer["black_box"]
                    is_same = served.comparer.same_output(answer["output"], output)
                    if not is_same or answer["label"] != served.tree.label(answer["output"]):
                        mismatch: Mismatch = {
                            "field": f"counterfactuals.{index}",
                            "stored": offer,
                            "recomputed": output,
                        }
                        again.mismatches.append(mismatch)
                again.checked.append("counterfactuals")
        except ModelError as error:
            again.note += f" The black box failed before all was checked: {error}"
        except (LookupError, TypeError, ValueError):
            pass
    return again


def with_proof(service: Service, bundle: Bundle, explanation_id: str, version: Version) -> Bundle:
    with service.database.snapshot() as connection:
        history = history_of(connection, version.model, version.version)
    key = service[Notary].signing_key()
    with service.database.snapshot() as connection:
        proof, contents = prove(connection, explanation_id, version, history, key.public)
    # The columns go in as they were stored and hashed, without any default that a later release fills in.
    bundle = with_parts(bundle, columns=version.signature["columns"], **history_members(history), proof=proof)
    proof["contents"] = signed(key, "bundle", contents | {"sha256": whole_sha256(bundle)})
    return bundle


def bundle_json(bundle: Bundle) -> bytes:
    """Earlier releases stored explanations as deep as orjson can write, which leaves no level for the bundle."""
    return orjson.dumps({**bundle, "explanation": orjson.Fragment(orjson.dumps(bundle["explanation"]))})


async def replay_stored(service: Service, principal: Principal, explanation_id: str, black_box: bool) -> Replay:
    """With `black_box`, run the model file again too, if it was run then."""
    record, stored, served = await _with_version(service, principal, explanation_id)
    explaining = await service[Catalogue].find_explaining(record.model, str(record.version))
    again = await asyncio.to_thread(recompute, service, explaining, stored, black_box)
    table = await _table_of(service, record.model, stored)
    parts = stored, served.tree, served.report, served.signature.columns, again.output
    result = await asyncio.to_thread(replay, *parts, table=table, attributions=again.attributions)
    result["note"] += again.note
    result["checked"] += again.checked
    result["mismatches"] += again.mismatches
    _check_against_records(result, stored, record, served)
    return result


async def bundle_stored(service: Service, principal: Principal, explanation_id: str) -> Bundle:
    record, stored, served = await _with_version(service, principal, explanation_id)
    table = await _table_of(service, record.model, stored)
    bundle = await asyncio.to_thread(make_bundle, stored, served.tree, served.report, served.signature.columns, table)
    return await asyncio.to_thread(with_proof, service, bundle, explanation_id, served.stored)


def stored_record(service: Service, principal: Principal, explanation_id: str) -> ExplanationRecord:
    with service.database.read() as connection:
        return find_explanation(connection, explanation_id, principal.may_see)


async def _table_of(service: Service, model: str, stored: dict[str, Any]) -> ReasonTable | None:
    catalogue = service[Catalogue]
    return await catalogue.read(
        lambda connection: catalogue.table(connection, model, stored.get("reason_codes_sha256"))
    )


async def _with_version(
    service: Service, principal: Principal, explanation_id: str
) -> tuple[ExplanationRecord, dict[str, Any], ServedVersion]:
    record = await asyncio.to_thread(stored_record, service, principal, explanation_id)
    served = await service[Catalogue].find(record.model, str(record.version))
    return record, orjson.loads(record.body), served


def _check_against_records(
    result: Replay, stored: dict[str, Any], record: ExplanationRecord, served: ServedVersion
) -> None:
    """What was asked, by whom and when cannot be recomputed, but it is also in the permanent records."""
    permanent = {name: getattr(record, name) for name in ("id", "prediction_id", "created_by", "model", "version")}
    permanent |= {"created_at": timestamp(record.created_at), "model_sha256": served.stored.model_sha256}
    for name, value in permanent.items():
        result["checked"].append(name)
        if stored.get(name) != value:
            result["mismatches"].append({"field": name, "stored": stored.get(name), "recomputed": value})
    result["match"] = not result["mismatches"]
