"""A job's work, which runs in a child: distil, then publish in one transaction."""

import hashlib
import time
from collections.abc import Callable
from importlib.metadata import version as release_of
from typing import TYPE_CHECKING, Any

import rfc8785

from treestill._config import Config
from treestill_service._children import Workshop
from treestill_service._jobs.request import JobRequest
from treestill_service._logs import log
from treestill_service._problems import problem_of
from treestill_service._storage import jobs
from treestill_service._storage.files import fetch_file
from treestill_service._storage.jobs import Role, Run
from treestill_service._storage.versions import VersionBody, insert_version

if TYPE_CHECKING:
    from treestill._distillation import Distillation

_FITTING_SHARE = 0.97
_PATIENCE_SECONDS = 120


def distil_and_publish(workshop: Workshop, run: Run) -> None:
    from treestill._distillation import run_distillation

    request = JobRequest.model_validate(run.request)
    workshop.report(0, "fetching the files")
    paths = {
        role: fetch_file(workshop.database, sha256, workshop.directory / role) for role, sha256 in run.files.items()
    }
    distillation = run_distillation(
        paths["model"],
        paths["data"],
        paths.get("evaluation"),
        Config.parse(request.config),
        workshop.settings.limits,
        lambda share, stage: workshop.report(share * _FITTING_SHARE, stage),
    )
    workshop.report(_FITTING_SHARE, "publishing")
    _through_outages(lambda: _publish(workshop, run, request, distillation))


def fingerprint_of(files: dict[Role, str], config: dict[str, Any]) -> str:
    """Hash all that decides a tree: the files, the config with its defaults written out, and the release."""
    resolved = Config.parse(config).resolved().model_dump(mode="json")
    inputs: Any = {"files": files, "config": resolved, "release": release_of("treestill")}
    return hashlib.sha256(rfc8785.dumps(inputs)).hexdigest()


def _publish(workshop: Workshop, run: Run, request: JobRequest, distillation: "Distillation") -> None:
    tree = distillation.tree
    body = VersionBody(
        tree=tree.to_json(),
        fidelity=dict(distillation.fidelity),
        signature=distillation.signature.model_dump(mode="json"),
        config=distillation.config,
        submitted_config=request.config,
        provenance={**distillation.provenance, "file_names": request.file_names},
        warnings=distillation.warnings,
    )
    fingerprint = fingerprint_of(run.files, request.config)
    with workshop.database.write() as connection:
        # This locks the job's row: from here on it can be neither cancelled nor given to another worker.
        if not jobs.beat(connection, run, _FITTING_SHARE, "publishing"):
            return
        version = insert_version(
            connection, run, body, sha256=tree.sha256, fingerprint=fingerprint, summary=_summary(distillation)
        )
        jobs.succeed(connection, run, version.version, outcome={})
    log.info("job_succeeded", version=version.version)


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
