"""Judges a version by a gate."""

import asyncio

from treestill._assess import Gate, GateResult, checked_report, judge
from treestill._base import TreestillError
from treestill_service._actions.compare import diff_bodies, measuring_role
from treestill_service._actions.reopen import Files
from treestill_service._actions.service import Service
from treestill_service._base.documents import GateRun
from treestill_service._jobs.children import Workshop
from treestill_service._store.gate_runs import record_gate_run
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.versions import Version, VersionBody, find_version, require_files


async def gate_version(
    service: Service,
    model: str,
    ref: str,
    gate: Gate,
    baseline_ref: str | None,
    created_by: str | None,
    key: IdempotencyKey | None,
) -> GateRun:
    """Judge a published version, and append the run to its history."""
    version = (await service.catalogue.find(model, ref)).stored
    baseline = None if baseline_ref is None else (await service.catalogue.find(model, baseline_ref)).stored.version
    result = await service.analyses.run(_judge_version, gate, version, baseline)

    def keep() -> GateRun:
        with service.database.write() as connection:
            return record_gate_run(
                connection, version, gate, result, baseline_version=baseline, created_by=created_by, key=key
            )

    return await asyncio.to_thread(keep)


def judge_body(
    workshop: Workshop, gate: Gate, model: str, body: VersionBody, files: Files, baseline: int | None
) -> GateResult:
    """Judge a version, published or not, that was made from `files`."""
    report = checked_report(body.fidelity)
    if baseline is None or not gate.needs_diff:
        return judge(gate, report)
    try:
        with workshop.database.read() as connection:
            before = find_version(connection, model, str(baseline))
        found = diff_bodies(workshop, before, body, files)
    except TreestillError as error:
        return judge(gate, report, failure=str(error))
    return judge(gate, report, found)


def _judge_version(workshop: Workshop, gate: Gate, version: Version, baseline: int | None) -> GateResult:
    if baseline is not None and gate.needs_diff:
        with workshop.database.read() as connection:
            require_files(connection, version, [measuring_role(version.files)])
    return judge_body(workshop, gate, version.model, version, version.files, baseline)
