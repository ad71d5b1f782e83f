"""The job that makes a version: distil and judge, then publish and promote in one transaction."""

import contextlib
import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version as release_of
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from treestill._attribute import BACKGROUND_FORMAT, PROXY_FORMAT, dump_attributor, dump_background
from treestill._base import Config
from treestill._blackbox import Signature
from treestill._gate import Gate, GateResult
from treestill_service._governance.gating import judge_body
from treestill_service._governance.promoting import promote
from treestill_service._governance.queries.decisions import record_gate_run
from treestill_service._platform.database.connections import Connection
from treestill_service._platform.ids import now
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.jobs.kinds import WORK_SHARE, JobKind, Outcome
from treestill_service._platform.jobs.queries import Role, Run
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.artefacts import BACKGROUND, PROXY, Artefact, insert_artefact
from treestill_service._versions.queries.versions import (
    LATEST,
    Version,
    VersionBody,
    append_tags,
    create_model,
    find_twin,
    find_version,
    insert_version,
    load_version,
    lock_model,
)
from treestill_service._versions.reopening import histograms_artefact, local_copy

if TYPE_CHECKING:
    from treestill._entry import Distillation


class JobRequest(BaseModel):
    """`config` is as it was submitted. A field that is added later needs a default, so that old jobs still load."""

    model_config = ConfigDict(frozen=True)

    config: dict[str, Any]
    file_names: dict[Role, str]
    tags: dict[str, str] = {}
    gate: Gate | None = None
    promote: str | None = None
    baseline_version: int | None = None
    base_version: int | None = None
    shape_from: int | None = None  # The base version, if the config keeps its shape.
    last_move_seen: int = 0  # The id of the model's newest alias move, when the upload began.


@dataclass(frozen=True, kw_only=True)
class _Draft(VersionBody):
    """A version that has no number yet."""

    sha256: str
    summary: dict[str, Any]
    artefacts: list[Artefact]


@dataclass(frozen=True)
class _Judged:
    request: JobRequest
    made: Version | _Draft
    result: GateResult | None


def _distil_and_judge(workshop: Workshop, run: Run) -> _Judged:
    request = JobRequest.model_validate(run.request)
    with workshop.database.read() as connection:
        earlier = _earlier_signature(connection, run.model, request)
        twin = _reusable_twin(connection, run, request, earlier)
    made = twin or _distil(workshop, run, request, earlier)
    if request.gate is None:
        return _Judged(request, made, None)
    workshop.report(WORK_SHARE, "judging the gate")
    result = judge_body(workshop, request.gate, run.model, made, run.files, request.baseline_version)
    return _Judged(request, made, result)


def _earlier_signature(connection: Connection, model: str, request: JobRequest) -> Signature | None:
    """The base's, or else the previous version's."""
    with contextlib.suppress(Problem):  # There is none, or it has been withdrawn.
        version = find_version(connection, model, str(request.base_version or LATEST))
        return Signature.of_version(version.signature, version.warnings)
    return None


def _reusable_twin(connection: Connection, run: Run, request: JobRequest, earlier: Signature | None) -> Version | None:
    """A guess is made again once an earlier version can confirm or correct it."""
    twin = find_twin(connection, run.model, _fingerprint(run.files, request))
    if earlier is None or earlier.column_order == "guess":
        return twin
    if twin is not None and twin.signature.get("column_order") != "guess":
        return twin
    return find_twin(connection, run.model, _fingerprint(run.files, request, earlier.inputs))


def _fingerprint(files: dict[Role, str], request: JobRequest, inherited: dict[str, list[str]] | None = None) -> str:
    """Hash all that decides a tree: the files, the config with its defaults written out, and the release."""
    resolved = Config.parse(request.config).resolved().model_dump(mode="json")
    inputs = {"files": files, "config": resolved, "release": release_of("treestill")}
    if request.shape_from is not None:
        inputs["shape_from"] = str(request.shape_from)
    if inherited:
        inputs["inherited"] = list(inherited.values())
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _distil(workshop: Workshop, run: Run, request: JobRequest, earlier: Signature | None) -> _Draft:
    from treestill._entry import Tree, run_distillation

    base = None
    if request.shape_from is not None:
        with workshop.database.read() as connection:
            base = Tree.from_json(find_version(connection, run.model, str(request.shape_from)).tree)
    workshop.report(0, "fetching the files")
    paths = {role: local_copy(workshop, sha256) for role, sha256 in run.files.items()}
    distillation = run_distillation(
        paths.get("model"),
        paths["data"],
        paths.get("evaluation"),
        Config.parse(request.config),
        workshop.settings.limits,
        lambda share, stage: workshop.report(share * WORK_SHARE, stage),
        base,
        earlier=earlier,
        with_histograms=True,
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
        artefacts=_artefacts(distillation),
    )


def _publish(connection: Connection, run: Run, judged: _Judged) -> Outcome:
    request = judged.request
    create_model(connection, run)
    lock_model(connection, run.model)
    version = _version_of(connection, run, request, judged.made)
    members: dict[str, Any] = {"reused": version.job_id != run.job_id}
    if members["reused"]:
        append_tags(connection, version.id, request.tags, now(), run.created_by)
    gate = None
    if request.gate is not None and judged.result is not None:
        gate = record_gate_run(
            connection,
            version,
            request.gate,
            judged.result,
            baseline_version=request.baseline_version,
            created_by=run.created_by,
            job_id=run.job_id,
        )
        members["gate"] = gate.model_dump(mode="json")
    if request.promote is not None:
        promotion = promote(connection, run, request.promote, version.version, gate, request.last_move_seen)
        members["promotion"] = promotion.model_dump(mode="json")
    return Outcome(version=version.version, members=members)


def _version_of(connection: Connection, run: Run, request: JobRequest, made: Version | _Draft) -> Version:
    if isinstance(made, Version):
        return load_version(connection, made.id)  # This raises if it has been withdrawn meanwhile.
    is_inherited = made.signature["column_order"] == "earlier_version"
    fingerprint = _fingerprint(run.files, request, made.signature["inputs"] if is_inherited else None)
    # A job with the same inputs may have finished while this one ran.
    twin = find_twin(connection, run.model, fingerprint)
    if twin and twin.signature["inputs"] == made.signature["inputs"]:
        return twin
    version = insert_version(
        connection, run, made, sha256=made.sha256, fingerprint=fingerprint, summary=made.summary, tags=request.tags
    )
    for artefact in made.artefacts:
        insert_artefact(connection, version.id, artefact)
    return version


def _artefacts(distillation: "Distillation") -> list[Artefact]:
    from treestill._entry import sources_of

    sources = sources_of(distillation)
    histograms = [histograms_artefact(sources.histograms)] if sources.histograms else []
    if (prepared := sources.prepared) is None:
        return histograms
    return [
        *histograms,
        Artefact(kind=PROXY, format=PROXY_FORMAT, personal=False, content=dump_attributor(prepared.attributor)),
        Artefact(
            kind=BACKGROUND, format=BACKGROUND_FORMAT, personal=True, content=dump_background(prepared.background)
        ),
    ]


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


DISTILLATION = JobKind(name="distillation", lane="long", work=_distil_and_judge, commit=_publish)
