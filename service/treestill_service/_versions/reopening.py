"""Brings a stored version back to life in a child: its black box, and its reference histograms."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from treestill._attribute import load_attributor
from treestill._base import Config, TreestillError
from treestill._blackbox import Signature
from treestill._report import checked_report
from treestill._tree import FrozenTree
from treestill_service._platform.database.files import fetch_file
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.jobs.queries import Role
from treestill_service._platform.problems import Problem
from treestill_service._platform.settings import variable_of
from treestill_service._versions.queries.artefacts import HISTOGRAMS, PROXY, Artefact, add_artefact, find_artefact
from treestill_service._versions.queries.versions import Version, VersionBody, require_files

if TYPE_CHECKING:
    from treestill._attribute import Attributor
    from treestill._drift import Histograms, RowCounter
    from treestill._report import RunningVersion

Files = dict[Role, str]
_ROWS_UNKNOWN = "The version's own table can no longer be read, so fitting rows among these cannot be recognised."
_OLDER = "This version was made before Treestill kept reference histograms, and they cannot be built now."
_CURE = "Distil the model again to get a version that has them."


def local_copy(workshop: Workshop, sha256: str) -> Path:
    path = workshop.directory / sha256
    if not path.exists():
        # A fetch that fails must leave nothing that would pass for the file.
        fetch_file(workshop.database, sha256, path.with_suffix(".part")).rename(path)
    return path


@contextlib.contextmanager
def running_version(workshop: Workshop, body: VersionBody, files: Files) -> Iterator["RunningVersion"]:
    """`files` are those that the version was made from. Its table may have been purged since."""
    from treestill._blackbox import reopen
    from treestill._report import RunningVersion, fitting_rows

    tree, report = FrozenTree.from_json(body.tree), checked_report(body.fidelity)
    signature, limits = Signature.model_validate(body.signature), workshop.settings.limits
    model = local_copy(workshop, files["model"]) if "model" in files else None
    with reopen(model, signature, limits) as black_box:
        version = RunningVersion(tree, report, Config.parse(body.config), black_box, _ROWS_UNKNOWN)
        if model is None:
            with contextlib.suppress(TreestillError):
                version = replace(version, scored_tables=[local_copy(workshop, sha256) for sha256 in files.values()])
        if "data" in files:
            with contextlib.suppress(TreestillError):
                table = local_copy(workshop, files["data"])
                had_evaluation = body.provenance.get("evaluation_sha256") is not None
                version = replace(version, fitted=fitting_rows(version, table, limits, had_evaluation=had_evaluation))
        yield version


class NoHistograms(Problem):
    """The version has none, and cannot get any."""


def histograms_artefact(histograms: "Histograms") -> Artefact:
    """They hold no cell that the tree does not, so they outlast a purge, and drift can still be measured."""
    from treestill._drift import HISTOGRAMS_FORMAT

    return Artefact(kind=HISTOGRAMS, format=HISTOGRAMS_FORMAT, personal=False, content=histograms.to_bytes())


def row_counter(workshop: Workshop, version: Version) -> "RowCounter":
    from treestill._drift import Histograms, RowCounter

    with workshop.database.read() as connection:
        kept, proxy = (find_artefact(connection, version.id, kind) for kind in (HISTOGRAMS, PROXY))
    attributor = load_attributor(proxy.content) if proxy else None
    kept = kept or add_artefact(workshop.database, version, histograms_artefact(_build(workshop, version, attributor)))
    tree, tolerance = FrozenTree.from_json(version.tree), version.fidelity["tolerance"]
    return RowCounter(Histograms.from_bytes(kept.content), tree, tolerance, attributor)


def _build(workshop: Workshop, version: Version, attributor: "Attributor | None") -> "Histograms":
    from treestill._drift import histograms_from_table

    try:
        with workshop.database.read() as connection:
            require_files(connection, version, ["data"])
        table = local_copy(workshop, version.data_sha256)
        with running_version(workshop, version, {"model": version.files["model"]}) as running:
            return histograms_from_table(
                running,
                attributor,
                table,
                workshop.settings.limits,
                had_evaluation=version.evaluation_sha256 is not None,
            )
    except TreestillError as error:
        status, extra = (error.status, error.extra) if isinstance(error, Problem) else (422, {})
        detail = f"{_OLDER} {error.worded(variable_of).rstrip('.')}. {_CURE}"
        raise NoHistograms(status, error.code, detail, extra) from None
