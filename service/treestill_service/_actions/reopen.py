"""Brings a stored version back to life in a child, with its black box running."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from treestill._assess import checked_report
from treestill._base import Config, TreestillError
from treestill._inputs import Signature
from treestill._tree import FrozenTree
from treestill_service._jobs.children import Workshop
from treestill_service._store.files import fetch_file
from treestill_service._store.jobs import Role
from treestill_service._store.versions import VersionBody

if TYPE_CHECKING:
    from treestill._assess import RunningVersion

Files = dict[Role, str]

_ROWS_UNKNOWN = "The version's own table can no longer be read, so fitting rows among these cannot be recognised."


def local_copy(workshop: Workshop, sha256: str) -> Path:
    path = workshop.directory / sha256
    if not path.exists():
        # A fetch that fails must leave nothing that would pass for the file.
        fetch_file(workshop.database, sha256, path.with_suffix(".part")).rename(path)
    return path


@contextlib.contextmanager
def running_version(workshop: Workshop, body: VersionBody, files: Files) -> Iterator["RunningVersion"]:
    """`files` are those that the version was made from. Its table may have been purged since."""
    from treestill._assess import RunningVersion, fitting_rows
    from treestill._inputs import reopen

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
