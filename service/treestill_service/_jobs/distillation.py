"""A job's work, which runs in a child: distil and judge, then publish and promote in one transaction."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version as release_of
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from treestill._audit.shapes import GateResult
from treestill._config import Config
from treestill_service._children import Workshop
from treestill_service._governance.comparison import judge_body, local_copy
from treestill_service._governance.promotion import promote
from treestill_service._ids import now
from treestill_service._jobs.request import JobRequest
from treestill_service._logs import log
from treestill_service._problems import problem_of
from treestill_service._storage import jobs
from treestill_service._storage.gate_runs import record_gate_run
from treestill_service._storage.jobs import Role, Run
from treestill_service._storage.versions import (
    Version,
    VersionBody,
    append_tags,
    create_model,
    find_twin,
    insert_version,
    load_version,
    lock_model,
)

if TYPE_CHECKING:
    from treestill._distillation import Distillation

PUBLISHING = "publishing"

_FITTING_SHARE = 0.95
_PATIENCE_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class _Draft(VersionBody):
    """A version that has no number yet."""

    sha256: str
    summary: dict[str, Any]


def distil_and_publish(workshop: Workshop, run: Run) -> None:
    request = JobRequest.model_validate(run.request)
    with workshop.database.read() as connection:
        twin = find_twin(connection, run.model, _fingerprint(run.files, request.config))
    made = twin or _distil(workshop, run, request)
    result = None
    if request.gate is not None:
        workshop.report(_FITTING_SHARE, "judging the gate")
        result = judge_body(workshop, request.gate, run.model, made, run.files, request.baseline_version)
    workshop.report(_FITTING_SHARE, PUBLISHING)
    _through_outages(lambda: _publish(workshop, run, request, made, result))


def _fingerprint(files: dict[Role, str], config: dict[str, Any]) -> str:
    """Hash all that decides a tree: the files, the config with its defaults written out, and the release."""
    resolved = Config.parse(config).resolved().model_dump(mode="json")
    inputs = {"files": files, "config": resolved, "release": release_of("treestill")}
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _distil(workshop: Workshop, run: Run, request: JobRequest) -> _Draft:
    from treestill._distillation import run_distillation

    workshop.report(0, "fetching the files")
    paths = {role: local_copy(workshop, sha256) for role, sha256 in run.files.items()}
    distillation = run_distillation(
        paths["model"],
        paths["data"],
        paths.get("evaluation"),
        Config.parse(request.config),
        workshop.settings.limits,
        lambda share, stage: workshop.report(share * _FITTING_SHARE, stage),
    )
    return _Draft(
        tree=distillation.tree.to_json(),
        fidelity=dict(distillation.fidelity),
        signature=distillation.signature.model_dump(mode="json"),
        config=distillation.config,
        submitted_config=request.config,
        provenance={**distillation.provenance, "file_names": request.file_names},
        warnings=distillation.warnings,
        sha256=distillation.tree.sha256,
        summary=_summary(distillation),
    )


def _publish(
    workshop: Workshop, run: Run, request: JobRequest, made: Version | _Draft, result: GateResult | None
) -> None:
    with workshop.database.write() as connection:
        # This locks the job's row: from here on it can be neither cancelled nor given to another worker.
        if not jobs.beat(connection, run, _FITTING_SHARE, PUBLISHING):
            return
        create_model(connection, run)
        lock_model(connection, run.model)
        version = _version_of(connection, run, request, made)
        outcome: dict[str, Any] = {"reused": version.job_id != run.job_id}
        if outcome["reused"]:
            append_tags(connection, version.id, request.tags, now(), run.created_by)
        gate = None
        if request.gate is not None and result is not None:
            gate = record_gate_run(
                connection,
                version,
                request.gate,
                result,
                baseline_version=request.baseline_version,
                created_by=run.created_by,
                job_id=run.job_id,
            )
            outcome["gate"] = gate.model_dump(mode="json")
        if request.promote is not None:
            promotion = promote(connection, run, request.promote, version.version, gate, request.last_move_seen)
            outcome["promotion"] = promotion.model_dump(mode="json")
        jobs.succeed(connection, run, version.version, outcome)
    log.info("job_succeeded", version=version.version, reused=outcome["reused"])


def _version_of(connection: sa.Connection, run: Run, request: JobRequest, made: Version | _Draft) -> Version:
    if isinstance(made, Version):
        return load_version(connection, made.id)  # This raises if it has been withdrawn meanwhile.
    fingerprint = _fingerprint(run.files, request.config)
    # A job with the same inputs may have finished while this one ran.
    return find_twin(connection, run.model, fingerprint) or insert_version(
        connection, run, made, sha256=made.sha256, fingerprint=fingerprint, summary=made.summary, tags=request.tags
    )


def _summary(distillation: "Distillation") -> dict[str, Any]:
    """What lists show. It is permanent, so it holds nothing from the table."""
    holdout = distillation.fidelity["holdout"]
    return {
        "algorithm": distillation.config["algorithm"],
        "task": distillation.tree.task,
        "leaves": distillation.tree.n_leaves,
        "holdout_r2": holdout and holdout["r2"],
        "grade": distillation.fidelity["verdict"]["grade"],
    }


def _through_outages(write: Callable[[], None]) -> None:
    """Do not throw a finished fit away because the database is restarting."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return write()
        except Exception as error:
            problem = problem_of(error)
            if not problem.passing or time.monotonic() > deadline:
                raise problem from None
        time.sleep(1)
