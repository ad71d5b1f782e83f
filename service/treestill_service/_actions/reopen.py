"""Brings a stored version back to life in a child, with its black box running."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treestill._assess import checked_report
from treestill._base import Config
from treestill._inputs import Signature
from treestill._tree import FrozenTree
from treestill_service._jobs.children import Workshop
from treestill_service._store.files import fetch_file
from treestill_service._store.versions import VersionBody

if TYPE_CHECKING:
    from treestill._assess import RunningVersion


def local_copy(workshop: Workshop, sha256: str) -> Path:
    path = workshop.directory / sha256
    return path if path.exists() else fetch_file(workshop.database, sha256, path)


@contextlib.contextmanager
def running_version(
    workshop: Workshop, body: VersionBody, model_sha256: str, config: dict[str, Any]
) -> Iterator["RunningVersion"]:
    from treestill._assess import RunningVersion
    from treestill._inputs import reopen

    tree, report = FrozenTree.from_json(body.tree), checked_report(body.fidelity)
    signature = Signature.model_validate(body.signature)
    with reopen(local_copy(workshop, model_sha256), signature, workshop.settings.limits) as black_box:
        yield RunningVersion(tree, report, Config.parse(config), black_box)
