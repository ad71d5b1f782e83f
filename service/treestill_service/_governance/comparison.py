"""Evaluations, diffs and gates. They run models, so each function here belongs in a child process."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from treestill import _blackbox
from treestill._audit.gate import Gate, judge
from treestill._audit.shapes import GateResult
from treestill._blackbox.signature import Signature
from treestill._config import Config
from treestill._errors import DataError, TreestillError
from treestill._fidelity.shapes import Diff, Evaluation, FidelityReport
from treestill._tree.tree import Tree
from treestill_service._children import Workshop
from treestill_service._documents import VersionDiff
from treestill_service._problems import Problem
from treestill_service._storage.files import fetch_file
from treestill_service._storage.jobs import Role
from treestill_service._storage.versions import Version, VersionBody, find_version, require_files

if TYPE_CHECKING:
    from treestill._fidelity.version import Version as RunningVersion

Files = dict[Role, str]


def local_copy(workshop: Workshop, sha256: str) -> Path:
    path = workshop.directory / sha256
    return path if path.exists() else fetch_file(workshop.database, sha256, path)


def evaluate_version(
    workshop: Workshop, version: Version, data: Path, data_sha256: str, reading: dict[str, Any]
) -> Evaluation:
    """`reading` overrides the version's own settings for reading a table."""
    from treestill._fidelity.evaluation import evaluate

    own_table = data_sha256 == version.provenance["data_sha256"]
    with _running(workshop, version, version.model_sha256, version.config | reading) as running:
        return evaluate(running, data, workshop.settings.limits, own_table=own_table)


def compare(workshop: Workshop, before: Version, after: Version) -> VersionDiff:
    """Use the held-out rows of `after`, or those of `before` if the first are purged or lack a column."""

    def on_rows_of(owner: Version) -> VersionDiff:
        with workshop.database.read() as connection:
            require_files(connection, owner, [_measuring_role(owner.files)])
        # Only the config's settings for reading and choosing rows matter to a diff.
        files: Files = {**owner.files, "model": after.model_sha256}
        found = _diff(workshop, before, dataclasses.replace(after, config=owner.config), files)
        return {
            "model": after.model,
            "before": before.version,
            "after": after.version,
            "rows_from": owner.version,
            **found,
        }

    try:
        return on_rows_of(after)
    except (DataError, Problem) as error:
        try:
            found = on_rows_of(before)
        except (DataError, Problem):
            raise error from None
        found["warnings"].append(f"These rows are version {before.version}'s, as the other's cannot be used. {error}")
        return found


def judge_body(
    workshop: Workshop, gate: Gate, model: str, body: VersionBody, files: Files, baseline: int | None
) -> GateResult:
    """Judge a version, published or not, that was made from `files`."""
    report = cast(FidelityReport, body.fidelity)
    if baseline is None or not gate.needs_diff:
        return judge(gate, report)
    try:
        with workshop.database.read() as connection:
            before = find_version(connection, model, str(baseline))
        found = _diff(workshop, before, body, files)
    except TreestillError as error:
        return judge(gate, report, failure=str(error))
    return judge(gate, report, found)


def judge_version(workshop: Workshop, gate: Gate, version: Version, baseline: int | None) -> GateResult:
    if baseline is not None and gate.needs_diff:
        with workshop.database.read() as connection:
            require_files(connection, version, [_measuring_role(version.files)])
    return judge_body(workshop, gate, version.model, version, version.files, baseline)


def _measuring_role(files: Files) -> Role:
    return "evaluation" if "evaluation" in files else "data"


def _diff(workshop: Workshop, before: Version, after: VersionBody, files: Files) -> Diff:
    from treestill._fidelity.diff import diff

    role = _measuring_role(files)
    table = local_copy(workshop, files[role])
    with (
        _running(workshop, before, before.model_sha256, before.config) as old,
        _running(workshop, after, files["model"], after.config) as new,
    ):
        return diff(old, new, table, workshop.settings.limits, held_out=role == "data")


@contextlib.contextmanager
def _running(
    workshop: Workshop, body: VersionBody, model_sha256: str, config: dict[str, Any]
) -> Iterator["RunningVersion"]:
    from treestill._fidelity.version import Version as RunningVersion

    tree, report = Tree.from_json(body.tree), cast(FidelityReport, body.fidelity)
    signature = Signature.model_validate(body.signature)
    with _blackbox.reopen(local_copy(workshop, model_sha256), signature, workshop.settings.limits) as black_box:
        yield RunningVersion(tree, report, Config.parse(config), black_box)
