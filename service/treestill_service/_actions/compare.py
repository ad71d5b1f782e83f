"""Compares two versions. That runs their models, so each function here belongs in a child process."""

import dataclasses

from treestill._assess import Diff
from treestill._base import DataError
from treestill_service._actions.reopen import local_copy, running_version
from treestill_service._base.documents import VersionDiff
from treestill_service._base.problems import Problem
from treestill_service._jobs.children import Workshop
from treestill_service._store.jobs import Role
from treestill_service._store.versions import Version, VersionBody, require_files

Files = dict[Role, str]


def compare(workshop: Workshop, before: Version, after: Version) -> VersionDiff:
    """Use the held-out rows of `after`, or those of `before` if the first are purged or lack a column."""

    def on_rows_of(owner: Version) -> VersionDiff:
        with workshop.database.read() as connection:
            require_files(connection, owner, [measuring_role(owner.files)])
        # Only the config's settings for reading and choosing rows matter to a diff.
        files: Files = {**owner.files, "model": after.model_sha256}
        found = diff_bodies(workshop, before, dataclasses.replace(after, config=owner.config), files)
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


def measuring_role(files: Files) -> Role:
    return "evaluation" if "evaluation" in files else "data"


def diff_bodies(workshop: Workshop, before: Version, after: VersionBody, files: Files) -> Diff:
    from treestill._assess import diff

    role = measuring_role(files)
    table = local_copy(workshop, files[role])
    with (
        running_version(workshop, before, before.model_sha256, before.config) as old,
        running_version(workshop, after, files["model"], after.config) as new,
    ):
        return diff(old, new, table, workshop.settings.limits, held_out=role == "data")
