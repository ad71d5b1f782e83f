"""The commands that list, show and explain through a server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treestill._base import ConfigError, TreestillError
from treestill_service._cli.files import read_pairs, read_settings
from treestill_service._cli.options import ApiKey, AsJson, Url

if TYPE_CHECKING:
    from treestill._tree import FrozenTree
    from treestill_service._base.documents import VersionDocument
    from treestill_service.client import Client

commands = typer.Typer()

Name = Annotated[str, typer.Argument(help="The model's name.")]
Ref = Annotated[str, typer.Option(help="A version number, 'latest' or an alias.", envvar="TREESTILL_REF")]


@commands.command("list")
def list_models(
    name: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the models, or one model's versions."""
    from treestill._render import METRICS
    from treestill_service._cli.printing import json_text, table_text
    from treestill_service.client import Client

    with Client(url, api_key) as client:
        models, versions = ([], list(client.versions(name))) if name else (list(client.models()), [])
    if as_json:
        typer.echo(json_text([item.model_dump(mode="json") for item in models or versions]))
    elif versions:
        headings = ("Version", "Made (UTC)", "Algorithm", "Leaves", "Held-out R²", "Verdict", "Aliases", "Tags")
        rows = [
            (
                *(item.version, f"{item.created_at:%Y-%m-%d %H:%M}", item.algorithm, item.leaves),
                *(METRICS["r2"].spell(item.holdout_r2), "withdrawn" if item.withdrawn else item.grade),
                *(", ".join(item.aliases), _pairs(item.tags)),
            )
            for item in versions
        ]
        typer.echo(table_text(headings, rows))
    elif models:
        lines = [(item.name, item.latest_version, _pairs(item.aliases)) for item in models]
        typer.echo(table_text(("Model", "Latest version", "Aliases"), lines))
    else:
        typer.echo("There are no models yet. 'treestill distill' makes one.")


@commands.command()
def show(
    name: Name,
    version: Annotated[str | None, typer.Argument(help="The same as --ref.", metavar="[REF]")] = None,
    ref: Ref = "latest",
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Print a version's tree and its fidelity."""
    from treestill_service._cli.printing import json_text, version_text
    from treestill_service.client import Client

    with Client(url, api_key) as client:
        document = client.version(name, version or ref)
        report = client.fidelity(name, document.version)
    whole = document.model_dump(mode="json") | {"fidelity": report}
    typer.echo(json_text(whole) if as_json else version_text(document, report))


@commands.command()
def explain(
    name: Name,
    values: Annotated[
        list[str] | None, typer.Argument(help="One row. An empty value is a missing one.", metavar="[FEATURE=VALUE]...")
    ] = None,
    rows: Annotated[Path | None, typer.Option(help="Explain each row of this table instead.")] = None,
    ref: Ref = "latest",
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
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Explain rows, which the server stores, or show the stored explanations of a prediction."""
    from treestill_service._cli.explanation_text import explanation_text
    from treestill_service._cli.printing import json_text
    from treestill_service.client import Client

    if (values and rows) or not (values or rows or prediction_id):
        raise ConfigError("Give one row as FEATURE=VALUE pairs, or a table with --rows, or only --prediction-id.")
    with Client(url, api_key) as client:
        if values or rows:
            instances = _read_rows(rows, _version_then(client, name, ref, as_of)) if rows else [_row(values or [])]
            ids = None if prediction_id is None else [prediction_id]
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
        trees = {version: _tree_of(client, name, version) for version in {item["version"] for item in found}}
    typer.echo("\n\n".join(explanation_text(item, trees[item["version"]]) for item in found))


@commands.command()
def reason_codes(
    name: Name,
    file: Annotated[
        Path | None, typer.Option("--set", help="Replace them with the 'codes' of this TOML or JSON file.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Print a model's table of reason codes, or set it."""
    from treestill._explain import ReasonTable
    from treestill_service._cli.printing import json_text, table_text
    from treestill_service.client import Client

    given = None if file is None else ReasonTable.parse(read_settings(file, "reason codes")).document["codes"]
    with Client(url, api_key) as client:
        table = client.reason_codes(name) if given is None else client.set_reason_codes(name, given)
    rows = [(code.code, ", ".join(code.columns), "yes" if code.disclose else "NO", code.text) for code in table.codes]
    listing = f"{table_text(('Code', 'Columns', 'Disclosed', 'Text'), rows)}\n\nSHA-256: {table.sha256}"
    typer.echo(json_text(table.model_dump(mode="json")) if as_json else listing)


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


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
    is_alias = ref != "latest" and not ref.isdigit()
    return client.version(name, (as_of and is_alias and client.alias(name, ref, as_of=as_of).version) or ref)


def _read_rows(path: Path, version: "VersionDocument") -> list[dict[str, Any]]:
    """Read a table as the version's own was read."""
    from treestill._base import Config, Limits
    from treestill._inputs import Signature, read_table
    from treestill._render import visible

    columns = Signature.model_validate(version.provenance["inferred"]).columns
    config = Config.parse(version.config | {"group_by": None, "target": None})
    table = read_table(path, columns, config, Limits())
    for warning in table.warnings:
        typer.echo(f"Warning: {visible(warning)}", err=True)
    cells = zip(*(column.tolist() for column in table.columns.values()), strict=True)
    return [dict(zip(table.columns, row, strict=True)) for row in cells]
