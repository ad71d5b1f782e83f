"""One stored explanation: fetched, replayed, or bundled to be checked elsewhere."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from treestill._attribute import Ask, Walker, changed_row
from treestill._base import DataError, ModelError
from treestill._evidence import make_bundle, signed, whole_sha256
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
from treestill_service._explanations.queries.proving import (
    history_members,
    history_of,
    prove_explanation,
    prove_version,
)
from treestill_service._explanations.queries.stored import ExplanationRecord, find_explanation
from treestill_service._journal.notary import Notary
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.ids import timestamp
from treestill_service._platform.service import Service
from treestill_service._versions.black_boxes import BlackBoxes
from treestill_service._versions.catalogue import Catalogue, Explaining, ServedVersion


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


class Bundler:
    """For explanations of one version that were stored before this was made. What they share is proved once."""

    def __init__(self, service: Service, served: ServedVersion) -> None:
        self._database, self._served, version = service.database, served, served.stored
        with service.database.snapshot() as connection:
            self._history = history_of(connection, version.model, version.version)
        self._key = service[Notary].signing_key()
        with service.database.snapshot() as connection:
            self._shared = prove_version(connection, version, self._history, self._key.public)

    def bundle(self, explanation_id: str, explanation: dict[str, Any], table: ReasonTable | None) -> bytes:
        served, checkpoint = self._served, self._shared["checkpoint"]
        with self._database.snapshot() as connection:
            proof = self._shared | prove_explanation(connection, explanation_id, checkpoint)
            if proof["explanation"]["body"] is None:  # It was erased since it was read, and this raises that.
                find_explanation(connection, explanation_id, lambda _: True)
        columns, history = served.stored.signature["columns"], history_members(self._history)
        bundle = make_bundle(explanation, served.tree, served.report, columns, table, **history, proof=proof)
        entries = [item["entry"]["seq"] for item in (proof["explanation"], proof["version"], *proof["history"])]
        contents = {"root": checkpoint["root"], "entries": entries, "sha256": whole_sha256(bundle)}
        proof["contents"] = signed(self._key, "bundle", contents)
        # Earlier releases stored explanations as deep as orjson can write, which leaves no level for the bundle.
        return orjson.dumps({**bundle, "explanation": orjson.Fragment(orjson.dumps(explanation))})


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


async def bundle_stored(service: Service, principal: Principal, explanation_id: str) -> bytes:
    record, stored, served = await _with_version(service, principal, explanation_id)
    table = await _table_of(service, record.model, stored)
    return await asyncio.to_thread(lambda: Bundler(service, served).bundle(explanation_id, stored, table))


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
