"""Reads a table that is to be sent as instances, with a batch's checks, so that a bad file stores nothing."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import typer

from treestill._base import Config, DataError, Limits, quoted
from treestill_service._base.documents import VersionDocument

_ROWS_TO_READ_ON_A_SCREEN = 100


def read_rows(
    path: Path, version: VersionDocument, accepted: Collection[str]
) -> tuple[list[dict[str, Any]], list[str | None] | None]:
    """Return the instances, read as the version's own table was, and their ids if the table has any."""
    from treestill._inputs import Census, RowStream, Signature, Spellcheck
    from treestill._render import visible

    columns, features = Signature.model_validate(version.provenance["inferred"]).columns, version.tree["features"]
    # Only these bear on reading. A later release's server may have others that this one would refuse.
    config = Config.parse({key: version.config.get(key) for key in ("encoding", "decimal", "sheet")})
    stream = RowStream(path, columns, config, Limits(), features=features)
    for warning in stream.warnings:
        typer.echo(f"Warning: {visible(warning)}", err=True)
    rows, instances, spellcheck = list(stream), [], Spellcheck(columns, features)
    for row in rows:
        instances.append({column.name: cell for column, cell in zip(columns, row.values, strict=False)})
        fault = row.fault
        if not fault and (found := spellcheck.of_row(instances[-1])):
            fault = f"Column {quoted(found[0].column)}: {found[0]}"
        if fault:
            raise DataError(f"Row {row.number} cannot be explained. {fault} With --output, the other rows go on.")
    census = Census(columns, features)
    census.add([row.values for row in rows])
    if excesses := census.excesses(lambda: None, accepted):
        raise census.refusal(excesses)
    if len(rows) > _ROWS_TO_READ_ON_A_SCREEN:
        typer.echo("For a flat table with your own ids, of any length, add --output and --id-column.", err=True)
    return instances, [row.id for row in rows] if any(row.id for row in rows) else None
