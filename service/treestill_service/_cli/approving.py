"""The commands for a running server's controls: approvals, aliases, policies, holds, retention, and its journal."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from treestill._base import ConfigError
from treestill_service._cli.options import ApiKey, AsJson, Name, Url, connect, read_settings

commands = typer.Typer()


@commands.command()
def approve(
    name: Name,
    version: Annotated[int, typer.Argument(help="The version's number.")],
    reject: Annotated[bool, typer.Option("--reject", help="Reject it instead.")] = False,
    comment: Annotated[str | None, typer.Option(help="Why. It is kept for good.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="A date, or a time with its zone.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Approve a version, with a key that has the scope 'approve' and did not make it."""
    with connect(url, api_key) as client:
        made = client.approve(
            name, version, "rejected" if reject else "approved", comment=comment, expires_at=expires_at
        )
    typer.echo(made.model_dump_json(indent=2) if as_json else f"{name}: version {made.version} is {made.decision}.")


@commands.command()
def promote(
    name: Name,
    alias: Annotated[str, typer.Argument(help="The alias to move, such as production.")],
    version: Annotated[str, typer.Argument(help="A version's number, 'latest' or another alias.")],
    reason: Annotated[str | None, typer.Option(help="Why. It is kept for good.")] = None,
    expected_version: Annotated[int | None, typer.Option(help="Move it only if it points here now.")] = None,
    waiver: Annotated[str | None, typer.Option(help="Why an admin sets the alias's policy aside.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Move an alias to a version, or back to an earlier one, with a key that has the scope 'distill'."""
    with connect(url, api_key) as client:
        move = client.set_alias(name, alias, version, expected_version=expected_version, reason=reason, waiver=waiver)
    if move.gate_passed is False:
        typer.echo(f"Warning: version {move.version} had failed its last gate.", err=True)
    typer.echo(move.model_dump_json(indent=2) if as_json else f"{name}: '{alias}' points to version {move.version}.")


@commands.command()
def protect(
    name: Name,
    alias: Annotated[str, typer.Argument(help="The alias, which need not be set yet.")],
    require_gate: Annotated[bool, typer.Option("--require-gate", help="The last gate run must have passed.")] = False,
    require_approval: Annotated[bool, typer.Option("--require-approval", help="It must be approved.")] = False,
    gate: Annotated[Path | None, typer.Option(help="Require a passed run of this very gate.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Require nothing.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Show what a version needs before an alias may move to it or, with an admin's key, replace that."""
    require_gate = require_gate or gate is not None
    if lift and (require_gate or require_approval):
        raise ConfigError("--lift requires nothing, so leave the other options out.")
    checks = read_settings(gate, "gate")
    with connect(url, api_key) as client:
        if lift or require_gate or require_approval:
            client.set_alias_policy(
                name, alias, require_gate=require_gate, require_approval=require_approval, gate=checks
            )
        policy = client.alias_policy(name, alias)
    needs = {
        "a passed run of its own gate" if policy.gate else "a passed gate": policy.require_gate,
        "an approval": policy.require_approval,
    }
    listed = " and ".join(need for need, applies in needs.items() if applies) or "nothing"
    typer.echo(policy.model_dump_json(indent=2) if as_json else f"{name}: '{alias}' needs {listed}.")


@commands.command()
def hold(
    reason: Annotated[str, typer.Option(help="Why. It is kept for good, so put no personal data in it.")],
    model: Annotated[str | None, typer.Option(help="Alone, it holds all that the model has.")] = None,
    prediction_id: Annotated[str | None, typer.Option(help="Hold its explanations, and their versions.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Place a legal hold, with an admin's key, and print its id."""
    with connect(url, api_key) as client:
        made = client.hold(reason, model=model, prediction_id=prediction_id)
    typer.echo(made.model_dump_json(indent=2) if as_json else made.id)


@commands.command("release-hold")
def release_hold(
    hold_id: Annotated[str, typer.Argument(metavar="ID", help="The hold's id.")],
    reason: Annotated[str | None, typer.Option(help="Why. It is kept for good.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """End a legal hold, with an admin's key."""
    with connect(url, api_key) as client:
        released = client.release_hold(hold_id, reason=reason)
    typer.echo(released.model_dump_json(indent=2) if as_json else f"Hold {released.id} is released.")


@commands.command()
def retention(
    name: Name,
    days: Annotated[float | None, typer.Option(help="Erase explanations that are older, from now on.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Keep them for good.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Show how long a model's explanations are kept or, with an admin's key, set that."""
    # NaN would be sent as null, which lifts the period.
    if days is not None and (lift or not 0 < days < float("inf")):
        raise ConfigError("Give either --days, with a number above 0, or --lift.")
    with connect(url, api_key) as client:
        kept = client.set_retention(name, days) if lift or days else client.retention(name)
    period = "for good" if kept.explanation_days is None else f"for {kept.explanation_days:g} days"
    typer.echo(kept.model_dump_json(indent=2) if as_json else f"{name}: explanations are kept {period}.")


@commands.command()
def journal(
    after: Annotated[int, typer.Option(help="The last seq that you have.")] = 0,
    model: Annotated[str | None, typer.Option(help="Only this model's entries.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only entries of this kind, such as gate_run.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on waiting for new entries.")] = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Print the journal's entries in order, as JSON Lines."""
    only: dict[str, Any] = {"model": model, "kind": kind}  # The server names the kinds, if this is none of them.
    with connect(url, api_key) as client:
        for entry in client.journal(after, follow=follow, **only):
            typer.echo(json.dumps(entry))
