"""`treestill convert`: from a booster's own file to ONNX, with no server."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from treestill._base import ConfigError
from treestill_service._cli.options import read_settings

commands = typer.Typer()

Offset = Annotated[
    bool | None, Option(help="Whether XGBoost was trained with base_margin.", show_default="asked, if in doubt")
]


@commands.command()
def convert(
    model: Annotated[Path, typer.Argument(help="A file that LightGBM, XGBoost or CatBoost saved.", exists=True)],
    data: Annotated[Path, Option(help="Rows on which the export must give the original's answers.")],
    output: Annotated[Path, Option(help="The ONNX file to write.")],
    config: Annotated[Path | None, Option(help="A distillation's config, for how to read the table.")] = None,
    column: Annotated[
        list[str] | None, Option(help="Of a model that names none: each column in turn, in the order of training.")
    ] = None,
    output_name: Annotated[str, Option(help="What to call a regressor's output.")] = "prediction",
    offset: Offset = None,
) -> None:
    """Convert a model to ONNX, and check that the two give the same answers."""
    if output.resolve() in {path.resolve() for path in (model, data, config) if path}:
        raise ConfigError(f"--output would overwrite {output}, which is an input. Give it another name.")
    options = {"columns": column, "output_name": output_name, "offset": offset}
    notes = write_converted(model, data, output, (read_settings(config, "config") or {}) | options)
    for note in notes:
        typer.echo(f"Warning: {note}", err=True)
    typer.echo(f"Wrote {output}.")


def write_converted(model: Path, data: Path, output: Path, options: dict[str, Any]) -> list[str]:
    """Return what the user should know of the conversion."""
    from treestill import _convert

    converted = _convert.convert(model, data, **options)
    try:
        output.write_bytes(converted.onnx)
    except OSError as error:
        raise ConfigError(f"{output} cannot be written: {error.strerror}.") from None
    facts = converted.conversion
    gap = f"The largest gap on {facts.rows_compared:,} rows is {facts.largest_gap:.2g}."
    typer.echo(f"Converted {model.name} from {facts.library}. {gap}", err=True)
    return facts.notes
