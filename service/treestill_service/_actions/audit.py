"""One stored explanation: fetched, replayed, or bundled to be checked elsewhere."""

import asyncio
from typing import Any

import orjson

from treestill._assess import Bundle, make_bundle
from treestill._explain import Replay, replay
from treestill_service._actions.prove import with_proof
from treestill_service._actions.recompute import recompute
from treestill_service._actions.service import Service
from treestill_service._base.ids import timestamp
from treestill_service._base.principals import Principal
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._store.explanations import ExplanationRecord, find_explanation


async def replay_stored(service: Service, principal: Principal, explanation_id: str, black_box: bool) -> Replay:
    """With `black_box`, run the model file again too, if it was run then."""
    record, stored, served = await _with_version(service, principal, explanation_id)
    again = await recompute(service, served, stored, black_box)
    table = await service.catalogue.reason_table(record.model, stored.get("reason_codes_sha256"))
    parts = stored, served.tree, served.report, served.signature.columns, again.output
    result = await asyncio.to_thread(replay, *parts, table=table, attributions=again.attributions)
    result["note"] += again.note
    result["checked"] += again.checked
    result["mismatches"] += again.mismatches
    _check_against_records(result, stored, record, served)
    return result


async def bundle_stored(service: Service, principal: Principal, explanation_id: str) -> Bundle:
    record, stored, served = await _with_version(service, principal, explanation_id)
    table = await service.catalogue.reason_table(record.model, stored.get("reason_codes_sha256"))
    bundle = await asyncio.to_thread(make_bundle, stored, served.tree, served.report, served.signature.columns, table)
    return await asyncio.to_thread(with_proof, service, bundle, explanation_id, served.stored)


def stored_record(service: Service, principal: Principal, explanation_id: str) -> ExplanationRecord:
    with service.database.read() as connection:
        return find_explanation(connection, explanation_id, principal.may_see)


async def _with_version(
    service: Service, principal: Principal, explanation_id: str
) -> tuple[ExplanationRecord, dict[str, Any], ServedVersion]:
    record = await asyncio.to_thread(stored_record, service, principal, explanation_id)
    served = await service.catalogue.find(record.model, str(record.version))
    return record, orjson.loads(record.body), served


def _check_against_records(
    result: Replay, stored: dict[str, Any], record: ExplanationRecord, served: ServedVersion
) -> None:
    """What was asked, by whom and when cannot be recomputed, but it is also in the permanent records."""
    permanent = {name: getattr(record, name) for name in ("id", "prediction_id", "created_by", "model", "version")}
    permanent |= {"created_at": timestamp(record.created_at), "model_sha256": served.stored.model_sha256}
    for field, value in permanent.items():
        result["checked"].append(field)
        if stored.get(field) != value:
            result["mismatches"].append({"field": field, "stored": stored.get(field), "recomputed": value})
    result["match"] = not result["mismatches"]
