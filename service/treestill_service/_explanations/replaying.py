"""One stored explanation: replayed, or bundled to be checked elsewhere."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from treestill._attribute import Ask, changed_row
from treestill._base import DataError, ModelError
from treestill._evidence import make_bundle, signed, whole_sha256
from treestill._explain import Attributions, Mismatch, ReasonTable, Replay, attribute_again, format_of, replay
from treestill_service._explanations.queries import proving
from treestill_service._explanations.queries.stored import find_explanation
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


def _recompute(explaining: Explaining, stored: dict[str, Any], ask: Ask | None) -> Recomputed:
    """The stored record may have been tampered with. What cannot be read of it is left for the replay to name."""
    served, explainer, walker, *_ = explaining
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
                        name = f"counterfactuals.{index}"
                        again.mismatches.append({"field": name, "stored": offer, "recomputed": output})
                again.checked.append("counterfactuals")
        except ModelError as error:
            again.note += f" The black box failed before all was checked: {error}"
        except (LookupError, TypeError, ValueError):
            pass
    return again


def replay_stored(service: Service, principal: Principal, explanation_id: str, black_box: bool) -> Replay:
    """With `black_box`, run the model file again too, if it was run then."""
    with service.database.read() as connection:
        record = find_explanation(connection, explanation_id, principal.may_see)
        explaining = service[Catalogue].explaining(connection, record.model, str(record.version))
        served, stored = explaining.version, orjson.loads(record.body)
        table = service[Catalogue].table(connection, record.model, stored.get("reason_codes_sha256"))
    is_run = black_box and stored.get("black_box") is not None
    with service[BlackBoxes].asking(served) if is_run else contextlib.nullcontext() as ask:
        again = _recompute(explaining, stored, ask)
    parts = stored, served.tree, served.report, served.signature.columns, again.output
    result = replay(*parts, table=table, attributions=again.attributions)
    # What was asked, by whom and when cannot be recomputed, but it is also in the permanent records.
    permanent = {name: getattr(record, name) for name in ("id", "prediction_id", "created_by", "model", "version")}
    permanent |= {"created_at": timestamp(record.created_at), "model_sha256": served.stored.model_sha256}
    mismatches = result["mismatches"] + again.mismatches
    for name, value in permanent.items():
        if stored.get(name) != value:
            mismatches.append({"field": name, "stored": stored.get(name), "recomputed": value})
    checked, note = [*result["checked"], *again.checked, *permanent], result["note"] + again.note
    return result | {"match": not mismatches, "checked": checked, "mismatches": mismatches, "note": note}


class Bundler:
    """For explanations of one version that were stored before this was made. What they share is proved once."""

    def __init__(self, service: Service, served: ServedVersion) -> None:
        self._database, self._served, version = service.database, served, served.stored
        with service.database.snapshot() as connection:
            self._history = proving.history_of(connection, version.model, version.version)
        self._key = service[Notary].signing_key()
        with service.database.snapshot() as connection:
            self._shared = proving.prove_version(connection, version, self._history, self._key.public)

    def bundle(self, explanation_id: str, explanation: dict[str, Any], table: ReasonTable | None) -> bytes:
        served, checkpoint = self._served, self._shared["checkpoint"]
        with self._database.snapshot() as connection:
            proof = self._shared | proving.prove_explanation(connection, explanation_id, checkpoint)
            if proof["explanation"]["body"] is None:  # It was erased since it was read, and this raises that.
                find_explanation(connection, explanation_id, lambda _: True)
        columns, history = served.stored.signature["columns"], proving.history_members(self._history)
        bundle = make_bundle(explanation, served.tree, served.report, columns, table, **history, proof=proof)
        entries = [item["entry"]["seq"] for item in (proof["explanation"], proof["version"], *proof["history"])]
        contents = {"root": checkpoint["root"], "entries": entries, "sha256": whole_sha256(bundle)}
        proof["contents"] = signed(self._key, "bundle", contents)
        # Earlier releases stored explanations as deep as orjson can write, which leaves no level for the bundle.
        return orjson.dumps({**bundle, "explanation": orjson.Fragment(orjson.dumps(explanation))})


def bundle_stored(service: Service, principal: Principal, explanation_id: str) -> bytes:
    catalogue = service[Catalogue]
    with service.database.read() as connection:
        record = find_explanation(connection, explanation_id, principal.may_see)
        served = catalogue.version(connection, catalogue.look_up(connection, record.model, str(record.version)))
        stored = orjson.loads(record.body)
        table = catalogue.table(connection, record.model, stored.get("reason_codes_sha256"))
    return Bundler(service, served).bundle(explanation_id, stored, table)
