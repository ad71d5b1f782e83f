"""The commands that manage API keys. They work on the database, so the first key needs no other."""

import contextlib
import json
import re
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from treestill._base import ConfigError
from treestill_service._cli.options import DatabaseUrl, DataDir, load_settings
from treestill_service._platform.ids import now, timestamp
from treestill_service._platform.names import MODELS_PATTERN, NAME_PATTERN, NAME_RULE

if TYPE_CHECKING:
    from treestill_service._platform.database.connections import Database

commands = typer.Typer(name="keys", help="Create, list and revoke API keys.", no_args_is_help=True)

KeyName = Annotated[str, typer.Argument(help="The key's name, which records and logs show.")]


@commands.command()
def create(
    name: KeyName,
    scope: Annotated[
        list[str], typer.Option(help="read, explain, distill, approve or admin. Repeat it, or use commas.")
    ],
    model: Annotated[
        list[str] | None, typer.Option(help="Limit it to this model, or to 'retail-*'. Repeat it.")
    ] = None,
    expires: Annotated[str | None, typer.Option(help="When it ends: a date, a time, or days, as in 90d.")] = None,
    holder: Annotated[
        str | None, typer.Option("--for", help="The email of the person whose key it is. By default you, if signed in.")
    ] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from treestill_service._credentials import kept_sessions
    from treestill_service._platform.access.principals import Scope
    from treestill_service._platform.access.queries import create_key, find_session
    from treestill_service._platform.access.trust import person_with

    scopes, models = _split(scope), _split(model or [])
    for unknown in set(scopes) - set(get_args(Scope)):
        raise ConfigError(f"There is no scope {unknown!r}. The scopes are: {', '.join(get_args(Scope))}.")
    _check_names(name, *(pattern for pattern in models if not re.fullmatch(MODELS_PATTERN, pattern)))
    if holder is not None and not re.fullmatch(r"\S+@\S+", holder):
        raise ConfigError("--for takes an email, as your issuer gives it.")
    expires_at = None if expires is None else _expiry(expires)
    with _changing_keys(data_dir=data_dir, database_url=database_url) as database:
        selves = {holder.casefold()} if holder else set()
        for session in (find_session(database, secret) for secret in kept_sessions()):
            if session and session.claims and not holder:
                you = person_with(session.claims)
                holder, selves = you.name, {*you.selves}
        typer.echo(create_key(database, name, scopes, models, expires_at, selves))
    whose = f" for {holder}" if holder else ""
    typer.echo(f"Made the key '{name}'{whose} in {database.place}. Keep it now: only its hash is stored.", err=True)


@commands.command("list")
def list_keys(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Show every key's name, scopes and models, revoked ones too."""
    from treestill_service._cli.printing import table_text
    from treestill_service._platform.access.queries import all_keys

    with _opened(data_dir=data_dir, database_url=database_url) as database:
        keys = [
            {"name": row.name, "scopes": row.scopes, "models": row.models}
            | {"created_at": timestamp(row.created_at), "revoked_at": row.revoked_at and timestamp(row.revoked_at)}
            | {"expires_at": row.expires_at and timestamp(row.expires_at), "for": row.selves}
            for row in all_keys(database)
        ]
    if as_json:
        typer.echo(json.dumps(keys, indent=2))
        return
    rows = []
    for key in keys:
        dates = ((key[field] or "")[:10] for field in ("created_at", "expires_at", "revoked_at"))
        rows.append((key["name"], ", ".join(key["scopes"]), ", ".join(key["models"] or ["(all)"]), *dates))
    typer.echo(table_text(("Name", "Scopes", "Models", "Created", "Expires", "Revoked"), rows))


@commands.command()
def revoke(name: KeyName, data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """End a key and its browser sessions, on every server, for good."""
    from treestill_service._platform.access.queries import revoke_key

    _check_names(name)
    with _changing_keys(data_dir=data_dir, database_url=database_url) as database:
        revoke_key(database, name)
    typer.echo(f"Revoked the key '{name}'.")


def _split(values: list[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",")]


def _expiry(text: str) -> datetime:
    from treestill_service._platform.http.parameters import parse_time

    try:
        moment = now() + timedelta(int(text[:-1])) if re.fullmatch("[0-9]{1,5}d", text) else parse_time(text)
    except ValueError as error:
        raise ConfigError(f"--expires: {error}, or days, such as 90d.") from None
    if moment <= now():
        raise ConfigError("--expires must be in the future.")
    return moment


def _check_names(*names: str) -> None:
    for name in names:
        if not re.fullmatch(NAME_PATTERN, name):
            raise ConfigError(f"{name!r:.20} cannot name a key or a model: {NAME_RULE}.")


def _opened(**flags: Any) -> contextlib.closing["Database"]:
    from treestill_service._app.migration import open_database

    return contextlib.closing(open_database(load_settings(**flags)))


@contextlib.contextmanager
def _changing_keys(**flags: Any) -> Iterator["Database"]:
    """End only once every running server's copy of the keys has expired."""
    from treestill_service._platform.access.keyring import FRESH_SECONDS

    with _opened(**flags) as database:
        yield database
    time.sleep(FRESH_SECONDS)
