"""The commands that list and show what a server holds, and set reason codes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treestill_service._cli.options import ApiKey, AsJson, Name, Url, connect, read_settings
from treestill_service._platform.names import DEFAULT_REF

if TYPE_CHECKING:
    from treestill_service._versions.shapes import VersionSummary

commands = typer.Typer()

Ref = Annotated[
    str,
    typer.Option(
        help="A version number, 'latest' or an alias.", show_default="the live version", envvar="TREESTILL_REF"
    ),
]


@commands.command("list")
def list_models(
    name: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    search: Annotated[str | None, typer.Option(help="Words in a model's name, owner or description.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's models.")] = None,
    standing: Annotated[
        str | None, typer.Option(help="approved, unapproved, rejected, failed_gate or concerns; or live or not_live.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the models, or one model's versions."""
    from treestill._render import METRICS
    from treestill_service._cli.printing import json_text, table_text

    if name and (search or owner):
        raise typer.BadParameter("--search and --owner choose among models, so leave the name out.")
    with connect(url, api_key) as client:
        versions = list(client.versions(name, standing=standing)) if name else []
        models = [] if name else list(client.models(search=search, owner=owner, standing=standing))
    if as_json:
        typer.echo(json_text([item.model_dump(mode="json") for item in models or versions]))
    elif versions:
        headings = ("Version", "Made (UTC)", "Algorithm", "Leaves", "Held-out R²", "Verdict", "Aliases", "Tags")
        rows = [
            (
                *(item.version, f"{item.created_at:%Y-%m-%d %H:%M}", item.algorithm, item.leaves),
                *(METRICS["r2"].spell(item.holdout_r2), "withdrawn" if item.withdrawn else _verdict(item)),
                *(", ".join(item.aliases), _pairs(item.tags)),
            )
            for item in versions
        ]
        typer.echo(table_text(headings, rows))
    elif models:
        lines = [(item.name, item.latest_version, _pairs(item.aliases), item.owner or "") for item in models]
        typer.echo(table_text(("Model", "Latest version", "Aliases", "Owner"), lines))
    elif search or owner or standing:
        typer.echo("Nothing matches.")
    else:
        typer.echo("There are no models yet. 'treestill distill' makes one.")


@commands.command()
def describe(
    name: Name,
    owner: Annotated[str | None, typer.Option(help="The team or person who answers for it.")] = None,
    description: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Set a model's owner or description. An empty text clears it. With neither, list their changes."""
    from treestill_service._cli.printing import table_text

    with connect(url, api_key) as client:
        if owner is None and description is None:
            shown = ("created_at", "created_by", "owner", "description")
            changes = (change.model_dump(mode="json") for change in client.descriptions(name))
            typer.echo(table_text(shown, ([*map(change.get, shown)] for change in changes)))
            return
        model = client.describe(name, owner=owner, description=description)
    typer.echo(f"Owner: {model.owner or '(none)'}\nDescription: {model.description or '(none)'}")


@commands.command()
def show(
    name: Name,
    version: Annotated[str | None, typer.Argument(help="The same as --ref.", metavar="[REF]")] = None,
    ref: Ref = DEFAULT_REF,
    tariff: Annotated[bool, typer.Option("--tariff", help="Print a log tree's relativities as CSV instead.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Print what was found about a version's black box, then its tree and its fidelity."""
    from treestill._render import tariff_csv
    from treestill._tree import FrozenTree
    from treestill_service._cli.printing import json_text, version_text

    with connect(url, api_key) as client:
        document = client.version(name, version or ref)
        if tariff:
            typer.echo(tariff_csv(FrozenTree(document.tree)), nl=False)
            return
        report = client.fidelity(name, document.version)
        concerns = next(item.concerns for item in client.versions(name) if item.version == document.version)
    whole = document.model_dump(mode="json") | {"fidelity": report, "concerns": concerns}
    since = f"\n\nConcerns: {'. '.join(concerns)}." if concerns else ""
    typer.echo(json_text(whole) if as_json else version_text(document, report) + since)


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

    given = None if file is None else ReasonTable.parse(read_settings(file, "reason codes")).document
    with connect(url, api_key) as client:
        table = client.reason_codes(name) if given is None else client.set_reason_codes(name, **given)
    worded_for = "the rarest class, or 'higher'" if table.worded_for is None else repr(table.worded_for)
    rows = [(code.code, ", ".join(code.columns), "yes" if code.disclose else "NO", code.text) for code in table.codes]
    listing = table_text(("Code", "Columns", "Disclosed", "Text"), rows)
    listing += f"\n\nWorded for: {worded_for}\nSHA-256: {table.sha256}"
    typer.echo(json_text(table.model_dump(mode="json")) if as_json else listing)


def _verdict(version: "VersionSummary") -> str:
    return "; ".join([version.grade, *map(str.lower, version.concerns)])


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
