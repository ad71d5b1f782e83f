"""`treestill demo`: a server with the bundled example on it."""

import os
import signal
from pathlib import Path
from typing import Any

import typer

from treestill._base import TreestillError
from treestill_service._cli.options import ApiKey, DatabaseUrl, DataDir, Host, Port, load_settings, read_settings

commands = typer.Typer()

_EXAMPLE = Path(__file__).parents[1] / "_demo"
_NAME, _ALIAS, _PREDICTION = "demo-loans", "production", "application-1042"
_APPLICANT = {
    "income": 38000,
    "debt_to_income": 0.52,
    "credit_score": 615,
    "years_employed": 2,
    "late_payments": 1,
    "home": "rent",
}
_WAYS_OUT = {
    "target": "approved",
    "mutable": {"debt_to_income": {"direction": "down"}, "credit_score": {"direction": "up"}, "income": {"max": 60000}},
}


@commands.command()
def demo(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    api_key: ApiKey = None,
) -> None:
    """Start the service, distil a bundled loan model through its API, show the result, and keep serving."""
    from rich.console import Console

    from treestill_service._app import server

    settings = load_settings(host=host, port=port, data_dir=data_dir, database_url=database_url)
    quiet = {} if "log_level" in settings.model_fields_set else {"log_level": "warning"}
    failures: list[Exception] = []

    def tour(url: str) -> None:
        try:
            _tour(url, api_key)
        except Exception as error:
            failures.append(error)
            os.kill(os.getpid(), signal.SIGTERM)

    server.serve(settings.model_copy(update={"workers": settings.workers or 1, **quiet}), when_ready=tour)
    Console(stderr=True).show_cursor()  # Ctrl-C can end the progress bar's thread before it does so.
    if failures:
        raise failures[0]


def _tour(url: str, api_key: str | None) -> None:
    from treestill._tree import FrozenTree
    from treestill_service._cli.explanation_text import explanation_text
    from treestill_service._cli.outcomes import fault_of
    from treestill_service._cli.printing import version_text
    from treestill_service._cli.progress import follow
    from treestill_service.client import Client

    url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    typer.echo(f"Serving at {url}. Distilling a gradient-boosted model of synthetic loans through the API.")
    typer.echo("The first run after installing takes longer, as it compiles the split search.")
    with Client(url, api_key) as client:
        config = read_settings(_EXAMPLE / "config.toml", "config")
        submitted = client.submit(_NAME, _EXAMPLE / "loans.onnx", _EXAMPLE / "loans.csv", config=config, promote=_ALIAS)
        job = follow(client, submitted)
        if job.version is None:
            raise TreestillError(f"The example could not be distilled. {fault_of(job)}")
        if job.reused:
            typer.echo(f"An earlier run made version {job.version} from the same files, so it is used again.")
        version = client.version(_NAME, job.version)
        asked: dict[str, Any] = {"prediction_ids": [_PREDICTION], "counterfactuals": _WAYS_OUT}
        (explanation,) = client.explain(_NAME, [_APPLICANT], job.version, **asked)
        typer.echo(f"\n{explanation_text(explanation, FrozenTree(version.tree))}")
        typer.echo(f"\n{version_text(version, client.fidelity(_NAME, job.version))}")
    typer.echo(
        f"\nWeb view:         {url}/"
        f"\nThis version:     {url}/models/{_NAME}/trees/{job.version}"
        f"\nThis explanation: {url}/explanations/{explanation['id']}"
        f"\nThe API:          {url}/docs"
        "\nStill serving. Ctrl-C stops it."
    )
