"""`explain --rows`: sends a table as instances, or sees a batch to its end and says what became of its rows."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from treestill._base import ConfigError, DataError, counted, quoted
from treestill._render import visible
from treestill_service._batches.shapes import Batch, format_of
from treestill_service._cli.options import CHECK_FAILED, COULD_NOT_RUN
from treestill_service._cli.progress import follow_or_cancel
from treestill_service._platform.jobs.shapes import Job
from treestill_service._versions.shapes import VersionDocument
from treestill_service.client import Client

_ROWS_TO_READ_ON_A_SCREEN = 100


def read_rows(
    path: Path, version: VersionDocument, accepted: Collection[str]
) -> tuple[list[dict[str, Any]], list[str | None] | None]:
    """Return the instances, read as the version's own table was, and their ids if the table has any."""
    from treestill._base import Config, Limits
    from treestill._blackbox import Signature
    from treestill._tables import Census, RowStream, Spellcheck

    columns, features = Signature.model_validate(version.provenance["inferred"]).columns, version.tree["features"]
    # Only these bear on reading. A later release's server may have others that this one would refuse.
    config = Config.parse({key: version.config.get(key) for key in ("encoding", "decimal", "sheet")})
    stream = RowStream(path, columns, config, Limits(), features=features)
    for warning in stream.warnings:
        typer.echo(f"Warning: {visible(warning)}", err=True)
    (table,) = stream.chunks(stream.count)
    rows, instances, spellcheck = table.rows(), [], Spellcheck(columns, features)
    for row in rows:
        instances.append({column.name: cell for column, cell in zip(columns, row.values, strict=False)})
        fault = row.fault
        if not fault and (found := spellcheck.of_row(instances[-1])):
            fault = f"Column {quoted(found[0].column)}: {found[0]}"
        if fault:
            raise DataError(f"Row {row.number} cannot be explained. {fault} With --output, the other rows go on.")
    census = Census(columns, features)
    census.add(table.columns)
    if excesses := census.excesses(lambda: None, accepted):
        raise census.refusal(excesses)
    if len(rows) > _ROWS_TO_READ_ON_A_SCREEN:
        typer.echo("For a flat table with your own ids, of any length, add --output and --id-column.", err=True)
    return instances, [row.id for row in rows] if any(row.id for row in rows) else None


@dataclass(frozen=True)
class Destinations:
    """They are checked before the upload, so that no batch is run for a file that cannot be written."""

    source: Path
    output: Path | None
    rejected: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        taken = {self.source.resolve()}
        for path in filter(None, (self.output, self.rejected)):
            format_of(path)
            if path.resolve() in taken:
                raise ConfigError(f"{path} is named twice, and would be overwritten. Give it another name.")
            taken.add(path.resolve())
            if path.is_dir() or not os.access(path.parent, os.W_OK):
                raise ConfigError(f"{path} cannot be written: its folder must exist, and be yours to write in.")


def explain_file(client: Client, job: Job, to: Destinations, *, strict: bool) -> int:
    """Return the exit status."""
    job = follow_or_cancel(client, job, None)
    assert job.batch is not None
    for line in _account(job, job.batch):
        typer.echo(visible(line), err=True)
    if job.status != "succeeded":
        cause = job.error.detail if job.error else "The job was cancelled."
        typer.echo(f"Error: {visible(cause)} No file was written.", err=True)
        return COULD_NOT_RUN
    if to.rejected:
        client.save_rejections(job, to.rejected)
    if to.output:
        client.save_batch(job, to.output)
        if to.as_json:
            typer.echo(job.model_dump_json(indent=2))
    else:
        _print(client, job, as_json=to.as_json)
    if job.batch.rejected and (strict or job.batch.rejected == job.batch.rows):
        return CHECK_FAILED
    return 0


def _account(job: Job, batch: Batch) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in batch.warnings)
    yield from map(str, batch.columns)
    for rejection in batch.first_rejections:
        yield f"Row {rejection.row} was not explained. {rejection.detail}"
    if (more := batch.rejected - len(batch.first_rejections)) > 0:
        yield f"Nor were {counted(more, 'other row')}. --rejected FILE lists them all."
    if batch.rows is not None:
        yield f"{job.model}/{job.version}: {batch.summary}"
        yield from (f"Warning: {caution}" for caution in batch.cautions)


def _print(client: Client, job: Job, *, as_json: bool) -> None:
    """JSON is one list, as it is for a row."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "results.jsonl" if as_json else "results.csv")
        client.save_batch(job, path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            if not as_json:
                shutil.copyfileobj(file, sys.stdout)
                return
            sys.stdout.write("[\n")
            sys.stdout.writelines(f"{',' if number else ''}{line}" for number, line in enumerate(file))
            sys.stdout.write("]\n")
