"""The commands that sign a person in and out."""

import time
from typing import Annotated

import typer

from treestill._base import ConfigError
from treestill_service._cli.options import ApiKey, AsJson, Url, connect

commands = typer.Typer()


@commands.command()
def login(
    issuer: Annotated[str, typer.Option(help="The issuer's URL, if the server has several.")] = "", url: Url = None
) -> None:
    """Sign in with your company's account, in a browser on any device. It lasts for 12 hours."""
    from treestill_service._credentials import session_file
    from treestill_service._transport import ApiError, Transport, server_url

    url = server_url(url)
    transport, file = Transport(url, None, patience=60), session_file(url)
    flow = transport.send("POST", "/sign-in/device", data={"issuer": issuer})
    place = flow.get("verification_uri_complete") or flow.get("verification_uri") or flow.get("verification_url")
    typer.echo(f"Open {place} and confirm the code {flow['user_code']}.", err=True)
    pause, answer = float(flow.get("interval", 5)), None
    while answer is None:  # The issuer ends this when the code expires.
        time.sleep(pause)
        try:
            answer = transport.send(
                "POST", "/sign-in/device", data={"issuer": issuer, "device_code": flow["device_code"]}
            )
        except ApiError as error:
            if error.problem.get("error") not in ("authorization_pending", "slow_down"):
                raise
            pause += 5 * (error.problem["error"] == "slow_down")
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.touch(0o600, exist_ok=False)
        file.write_text(answer["session"])
    except OSError as error:
        raise ConfigError(f"The session cannot be kept in {file}: {error.strerror}. Set XDG_CONFIG_HOME.") from None
    typer.echo(f"Signed in as {answer['name']}.")


@commands.command()
def logout(url: Url = None) -> None:
    """End the session of 'treestill login', here and on the server."""
    from treestill_service._credentials import session_file
    from treestill_service._transport import Transport, server_url

    url = server_url(url)
    if (file := session_file(url)).exists():
        Transport(url, file.read_text(), patience=60).send("POST", "/sign-out/device")
        file.unlink()
    typer.echo("Signed out.")


@commands.command()
def whoami(as_json: AsJson = False, url: Url = None, api_key: ApiKey = None) -> None:
    """Print who the server takes you for, and what you may do."""
    with connect(url, api_key) as client:
        caller = client.me()
    grants = [f"{', '.join(one.scopes)} on {', '.join(one.models or ['every model'])}" for one in caller.grants]
    typer.echo(caller.model_dump_json(indent=2) if as_json else "\n  ".join([caller.name or "A local user", *grants]))
