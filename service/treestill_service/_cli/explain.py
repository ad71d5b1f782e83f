"""`treestill explain`: one row, a table, or what is stored."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treestill._base import ConfigError, TreestillError
from treestill_service._cli.browsing import Name, Ref
from treestill_service._cli.options import ApiKey, AsJson, Url, read_pairs, read_settings
from treestill_service._platform.names import DEFAULT_REF

if TYPE_CHECKING:
    from treestill._tree import FrozenTree
    from treestill_service._versions.shapes import VersionDocument
    from treestill_service.client import Client

commands = typer.Typer()


def _for_a_batch(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="With any of these, --rows is explained as a batch job")


@commands.command()
def explain(
    name: Name,
    values: Annotated[
        list[str] | None, typer.Argument(help="One row. An empty value is a missing one.", metavar="[FEATURE=VALUE]...")
    ] = None,
    rows: Annotated[Path | None, typer.Option(help="Explain each row of this table instead.")] = None,
    ref: Ref = DEFAULT_REF,
    prediction_id: Annotated[
        str | None, typer.Option(help="Store the row under this id. Without a row, show what is stored under it.")
    ] = None,
    as_of: Annotated[str | None, typer.Option(help="Use the version that --ref pointed to at this time.")] = None,
    reasons_for: Annotated[str | None, typer.Option(help="A class, an output, 'higher' or 'lower'.")] = None,
    supersedes: Annotated[str | None, typer.Option(help="The id of the explanation that this row replaces.")] = None,
    calls: Annotated[
        int | None, typer.Option(help="Black-box rows to spend on each row.", show_default="the version's budget")
    ] = None,
    counterfactuals: Annotated[
        Path | None, typer.Option(help="A TOML or JSON file with the 'target' to reach, and what is 'mutable'.")
    ] = None,
    accept_column: Annotated[
        list[str] | None, typer.Option(help="A column of --rows that is meant to be far unlike the reference's.")
    ] = None,
    output: Annotated[Path | None, _for_a_batch("Write the results to this .csv, .parquet or .jsonl file.")] = None,
    id_column: Annotated[str | None, _for_a_batch("The column of your own ids, if not 'prediction_id'.")] = None,
    score_column: Annotated[
        list[str] | None, _for_a_batch("The column of production's scores. Repeat it for each class or output.")
    ] = None,
    only: Annotated[str | None, _for_a_batch("Explain only the rows that get this class.")] = None,
    rejected: Annotated[Path | None, _for_a_batch("Write the rows that could not be read to this file.")] = None,
    strict: Annotated[
        bool | None,
        _for_a_batch("Exit 1 if any row is rejected, as by default, or only if all are.", "--strict/--no-strict"),
    ] = None,
    encoding: Annotated[str | None, _for_a_batch("The table's encoding, if it is not the version's.")] = None,
    decimal: Annotated[str | None, _for_a_batch("Its decimal mark, likewise.")] = None,
    sheet: Annotated[str | None, _for_a_batch("Its worksheet, likewise.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Explain rows, which the server stores, or show the stored explanations of a prediction."""
    from treestill_service._cli.batches import read_rows
    from treestill_service._cli.explanation_text import explanation_text
    from treestill_service._cli.printing import json_text
    from treestill_service.client import Client

    if (values and rows) or not (values or rows or prediction_id):
        raise ConfigError("Give one row as FEATURE=VALUE pairs, or a table with --rows, or only --prediction-id.")
    options: dict[str, Any] = {"id_column": id_column, "score_column": score_column or None, "only": only}
    options |= {"encoding": encoding, "decimal": decimal, "sheet": sheet}
    if output or rejected or strict is not None or any(value is not None for value in options.values()):
        from treestill_service._cli.batches import Destinations, explain_file

        if rows is None or prediction_id or as_of or supersedes or counterfactuals:
            raise ConfigError(
                "A batch needs --rows, and takes no --prediction-id, --as-of, --supersedes or --counterfactuals."
            )
        destinations = Destinations(rows, output, rejected, as_json)
        with Client(url, api_key) as client:
            options["accept_columns"] = accept_column or None
            job = client.submit_batch(name, rows, ref, reasons_for=reasons_for, calls=calls, **options)
            raise typer.Exit(explain_file(client, job, destinations, strict=strict is not False))
    with Client(url, api_key) as client:
        if values or rows:
            instances, ids = [_row(values or [])], None
            if rows:
                instances, ids = read_rows(rows, _version_then(client, name, ref, as_of), accept_column or ())
            ids = ids if prediction_id is None else [prediction_id]
            found = client.explain(
                name,
                instances,
                ref,
                prediction_ids=ids,
                as_of=as_of,
                reasons_for=reasons_for,
                calls=calls,
                supersedes=None if supersedes is None else [supersedes],
                counterfactuals=read_settings(counterfactuals, "counterfactuals"),
            )
        elif as_of or reasons_for or supersedes or counterfactuals or calls is not None:
            raise ConfigError(
                "--as-of, --reasons-for, --supersedes, --calls and --counterfactuals need a row to explain."
            )
        elif not (found := list(client.find_explanations(model=name, prediction_id=prediction_id))):
            cure = "To explain it now as of then, give its row with --ref ALIAS --as-of TIME."
            raise ConfigError(f"'{name}' has no explanation stored under {prediction_id!r}. {cure}")
        if as_json:
            typer.echo(json_text(found))
            return
        for item in (item for item in found if "version_standing" not in item):
            with suppress(TreestillError):  # A damaged journal must not hide the record.
                item["version_standing"] = client.version_standing(item["id"])
        trees = {version: _tree_of(client, name, version) for version in {item["version"] for item in found}}
    typer.echo("\n\n".join(explanation_text(item, trees[item["version"]]) for item in found))


def _row(pairs: list[str]) -> dict[str, Any]:
    """Values stay text, so that a code such as 007 is not changed. The server reads them as the model needs."""
    return {name: value or None for name, value in read_pairs(pairs, "feature").items()}


def _tree_of(client: "Client", name: str, version: int) -> "FrozenTree | None":
    """There is none for a version that has been withdrawn, nor for a key that may only explain."""
    from treestill._tree import FrozenTree

    try:
        return FrozenTree(client.version(name, version).tree)
    except TreestillError:
        return None


def _version_then(client: "Client", name: str, ref: str, as_of: str | None) -> "VersionDocument":
    is_alias = ref not in ("latest", DEFAULT_REF) and not ref.isdigit()
    return client.version(name, (as_of and is_alias and client.alias(name, ref, as_of=as_of).version) or ref)
