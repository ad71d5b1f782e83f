"""Judges a version by a gate."""

import asyncio
from functools import partial
from typing import Any

from treestill._base import TreestillError, counted
from treestill._blackbox import Signature
from treestill._drift import Drift
from treestill._gate import Gate, GateResult, judge
from treestill._report import checked_report
from treestill_service._drift.measuring import stored_drift
from treestill_service._drift.shapes import Selection
from treestill_service._governance.queries.decisions import record_gate_run
from treestill_service._governance.shapes import GateRun
from treestill_service._journal.notary import Notary
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.comparing import columns_apart, diff_bodies, measuring_role
from treestill_service._versions.queries.evaluations import find_evaluation, newest_evaluation
from treestill_service._versions.queries.versions import Version, VersionBody, find_version, require_files
from treestill_service._versions.reopening import Files, NoHistograms
from treestill_service._versions.shapes import StoredEvaluation


async def gate_version(
    service: Service,
    model: str,
    ref: str,
    gate: Gate,
    baseline_ref: str | None,
    created_by: str | None,
    key: IdempotencyKey | None,
    drift_over: Selection | str | None = None,
) -> GateRun:
    """Judge a published version, and append the run to its history. `drift_over` may be an evaluation's id."""
    version = (await service[Catalogue].find(model, ref)).stored
    baseline = None if baseline_ref is None else (await service[Catalogue].find(model, baseline_ref)).stored.version
    if gate.needs_drift:
        await asyncio.to_thread(service[Notary].try_to_seal)
    result = await service.analyses.run(_judge_version, gate, version, baseline, drift_over)

    def keep() -> GateRun:
        with service.database.write() as connection:
            return record_gate_run(
                connection, version, gate, result, baseline_version=baseline, created_by=created_by, key=key
            )

    return await asyncio.to_thread(keep)


def judge_body(
    workshop: Workshop, gate: Gate, model: str, body: VersionBody, files: Files, baseline: int | None, **drift: Any
) -> GateResult:
    """Judge a version, published or not, that was made from `files`."""
    report = checked_report(body.fidelity)
    unconfirmed = Signature.of_version(body.signature, body.warnings).unconfirmed
    judged = partial(judge, gate, report, unconfirmed=unconfirmed, **drift)
    if baseline is None or not gate.needs_diff:
        return judged()
    try:
        with workshop.database.read() as connection:
            before = find_version(connection, model, str(baseline))
        found = diff_bodies(workshop, before, body, files, with_reasons=gate.needs_reasons)
    except Problem as problem:
        return judged(failure=str(problem))
    except TreestillError as error:
        return judged(failure=_without_cells(error, before, body))
    return judged(diff=found)


def _without_cells(error: TreestillError, before: Version, after: VersionBody) -> str:
    """A run is kept for good, and an error from reading a table or running a model can quote a cell."""
    if error.code == "no_model_file":
        return str(error)
    cause = f"The two versions cannot be run on the same rows ({error.code}). Their diff says why."
    return f"{columns_apart(before, after)} {cause}".lstrip()


def _judge_version(
    workshop: Workshop, gate: Gate, version: Version, baseline: int | None, drift_over: Selection | str | None
) -> GateResult:
    if baseline is not None and gate.needs_diff:
        with workshop.database.read() as connection:
            require_files(connection, version, [measuring_role(version.files)])
    drift, source = _drift(workshop, version, drift_over) if gate.needs_drift else ("", "")
    evaluation = None
    if gate.needs_evaluation:
        with workshop.database.read() as connection:
            evaluation = (
                find_evaluation(connection, version.model, str(version.version), drift_over)
                if isinstance(drift_over, str)
                else newest_evaluation(connection, version)
            )
    new_rows = {"drift": drift, "drift_source": source, "evaluation": evaluation}
    return judge_body(workshop, gate, version.model, version, version.files, baseline, **new_rows)


def _drift(workshop: Workshop, version: Version, over: Selection | str | None) -> tuple[Drift | str, str]:
    """Return the drift or why there is none, and its source. By default that is the explanations, if there are any."""
    if isinstance(over, str):
        with workshop.database.read() as connection:
            return _drift_of(find_evaluation(connection, version.model, str(version.version), over))
    selection = over or Selection()
    try:
        drift = stored_drift(workshop, version, selection, budget=None)
    except NoHistograms as error:
        return error.detail, ""
    if over is None and not drift["n"]:
        with workshop.database.read() as connection:
            if evaluation := newest_evaluation(connection, version):
                return _drift_of(evaluation)
    bounds = "".join(f", {name} {value}" for name, value in selection.spelled().items() if value)
    return drift, f"It is over {counted(drift['n'], 'stored explanation')}{bounds}."


def _drift_of(evaluation: StoredEvaluation) -> tuple[Drift | str, str]:
    why_not = evaluation["unavailable"].get("drift", "Drift was not measured then: evaluate the rows again.")
    return evaluation.get("drift") or why_not, f"It is of evaluation {evaluation['id']}."
