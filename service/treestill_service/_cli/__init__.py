"""The `treestill` command. Each command imports what it needs when it runs, so that the others start quickly."""

import io
import sys
import traceback
from typing import Annotated

import typer

from treestill._base import TreestillError
from treestill_service._cli import (
    approving,
    browsing,
    converting,
    demo,
    distill,
    drifting,
    evidence,
    explain,
    keys,
    service,
    signing_in,
)
from treestill_service._cli.options import COULD_NOT_RUN

_INSTALL = (
    "Install all of Treestill in its place. In a checkout: pip uninstall treestill-client && pip install . "
    "(or '.[convert]', for a model that is not ONNX)."
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (service, demo, converting, distill, browsing, drifting, explain, approving, evidence, signing_in, keys):
    app.add_typer(module.commands)


@app.callback(invoke_without_command=True)
def _treestill(show_version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False) -> None:
    """Distil a black-box ONNX model into a small tree, and serve its explanations."""
    if show_version:
        typer.echo(_release("treestill") or _release("treestill-client"))
        raise typer.Exit


def _release(distribution: str) -> str | None:
    from importlib.metadata import distributions

    return next((found.version for found in distributions(name=distribution)), None)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show is no failure.
    try:
        app(prog_name="treestill")
    except TreestillError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(COULD_NOT_RUN)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and not _release("treestill"):
            typer.echo(f"Error: This needs {error.name}, which the light client lacks. {_INSTALL}", err=True)
        else:
            traceback.print_exc()
        sys.exit(COULD_NOT_RUN)  # Python's own status, 1, would read as a gate that failed.
