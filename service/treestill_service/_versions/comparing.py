"""Measures a version on new rows, and compares two. That runs their models, so it belongs in a child."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treestill._attribute import load_attributor, load_background
from treestill._base import Config, DataError, listed
from treestill._diff import Diff
from treestill._drift import Evaluation
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.jobs.queries import Role
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.artefacts import BACKGROUND, PROXY, find_artefact
from treestill_service._versions.queries.reason_tables import load_reason_table, table_in_force
from treestill_service._versions.queries.versions import Version, VersionBody, require_files
from treestill_service._versions.reopening import Files, NoHistograms, local_copy, row_counter, running_version
from treestill_service._versions.shapes import VersionDiff

if TYPE_CHECKING:
    from treestill._diff import Attributing

_MOST_COLUMNS_NAMED = 10


def compare(workshop: Workshop, before: Version, after: Version) -> VersionDiff:
    """Use the held-out rows of `after`, or those of `before` if the first are purged or lack a column."""

    def on_rows_of(owner: Version) -> VersionDiff:
        with workshop.database.read() as connection:
            require_files(connection, owner, [measuring_role(owner.files)])
        found = diff_bodies(workshop, before, after, after.files, on_earlier_rows=owner is not after)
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


def diff_bodies(
    workshop: Workshop,
    before: Version,
    after: VersionBody,
    files: Files,
    *,
    on_earlier_rows: bool = False,
    with_reasons: bool = True,
) -> Diff:
    """`files` are those that `after` was made from."""
    from treestill._diff import diff

    owned = before.files if on_earlier_rows else files
    role = measuring_role(owned)
    table, limits = local_copy(workshop, owned[role]), workshop.settings.limits
    means = _attributing(workshop, before.model, before), _attributing(workshop, before.model, after)
    with running_version(workshop, before, before.files) as old, running_version(workshop, after, files) as new:
        try:
            return diff(
                old,
                new,
                table,
                limits,
                held_out=role == "data",
                owner=old if on_earlier_rows else new,
                attributing=means,
                with_reasons=with_reasons,
            )
        except DataError as error:
            if not (apart := columns_apart(before, after)):
                raise
            raise DataError(
                f"{apart} The table of {_name(before if on_earlier_rows else after)} does not serve both. {error} "
                "To compare them, distil one from a table that has the columns of both.",
                error.code,
            ) from None


def _attributing(workshop: Workshop, model: str, body: VersionBody) -> "Attributing":
    """Both sides get the table of codes that is in force. A version that is not yet published carries its artefacts."""
    from treestill._diff import Attributing

    with workshop.database.read() as connection:
        sha256 = table_in_force(connection, model, None)
        table = load_reason_table(connection, model, sha256) if sha256 else None
        if isinstance(body, Version):
            artefacts = [find_artefact(connection, body.id, kind) for kind in (PROXY, BACKGROUND)]
        else:
            artefacts = getattr(body, "artefacts", [])
    contents = {artefact.kind: artefact.content for artefact in artefacts if artefact}
    attributor = load_attributor(contents[PROXY]) if PROXY in contents else None
    walker = attributor.walker(load_background(contents[BACKGROUND])) if attributor and BACKGROUND in contents else None
    return Attributing(attributor, walker, table)


def _name(version: VersionBody) -> str:
    return f"version {version.version}" if isinstance(version, Version) else "the new version"


def columns_apart(*versions: VersionBody) -> str:
    """Name the columns that only one of them reads, if there are any."""
    columns = {_name(one): [column["name"] for column in one.signature["columns"]] for one in versions}
    shared = set.intersection(*map(set, columns.values()))
    own = {version: [name for name in names if name not in shared] for version, names in columns.items()}
    facts = [f"only {version} reads {listed(names, _MOST_COLUMNS_NAMED)}" for version, names in own.items() if names]
    return f"The models of {' and '.join(columns)} read different columns: {', and '.join(facts)}." if facts else ""


def measure(workshop: Workshop, version: Version, data: Path, data_sha256: str, reading: dict[str, Any]) -> Evaluation:
    """`reading` overrides the version's own settings for reading a table."""
    from treestill._drift import RowCounter, evaluate

    counter: RowCounter | str
    try:
        counter = row_counter(workshop, version)
    except NoHistograms as error:
        counter = error.detail
    own_table = data_sha256 == version.provenance["data_sha256"]
    with running_version(workshop, version, version.files) as running:
        overridden = replace(running, config=Config.parse(version.config | reading))
        return evaluate(overridden, data, workshop.settings.limits, own_table=own_table, counter=counter)
