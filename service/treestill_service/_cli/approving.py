"""The command that approves or rejects a version."""

from typing import Annotated

import typer

from treestill_service._cli.options import ApiKey, AsJson, Url

commands = typer.Typer()


@commands.command()
def approve(
    name: Annotated[str, typer.Argument(help="The model's name.")],
    version: Annotated[int, typer.Argument(help="The version's number.")],
    reject: Annotated[bool, typer.Option("--reject", help="Reject it instead.")] = False,
    comment: Annotated[str | None, typer.Option(help="Why. It is kept for good.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="A date, or a time with its zone.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Approve a version, with a key that has the scope 'approve' and did not make it."""
    from treestill_service.client import Client

    with Client(url, api_key) as client:
        made = client.approve(
            name, version, "rejected" if reject else "approved", comment=comment, expires_at=expires_at
        )
    typer.echo(made.model_dump_json(indent=2) if as_json else f"{name}: version {made.version} is {made.decision}.")
