"""`treestill distill`: upload, wait, judge and promote, for a CI job."""

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from treestill._base import ConfigError, TreestillError
from treestill_service._cli.converting import Offset, write_converted
from treestill_service._cli.mlflow_registry import RegisteredModel, fetch, is_mlflow_uri
from treestill_service._cli.options import COULD_NOT_RUN, ApiKey, Url, read_pairs, read_settings
from treestill_service._platform.addresses import without_credentials
from treestill_service._platform.names import DEFAULT_REF

if TYPE_CHECKING:
    from treestill._report import FidelityReport
    from treestill_service._platform.jobs.shapes import Job
    from treestill_service._versions.shapes import VersionDocument
    from treestill_service.client import Client

commands = typer.Typer()

Format = Literal["table", "json", "markdown", "junit"]

_SUFFIXES: dict[str, Format] = {".json": "json", ".md": "markdown", ".xml": "junit"}


def _flag(name: str, text: str, **options: Any) -> Any:
    return typer.Option(f"--{name}", help=text, envvar=f"TREESTILL_{name.upper()}", **options)


@commands.command()
def distill(
    name: Annotated[str, typer.Argument(help="The model's name.")],
    model: Annotated[
        str | None,
        _flag("model", "An ONNX file, one that convert takes, or models:/NAME/3 in MLflow.", metavar="FILE_OR_URI"),
    ] = None,
    data: Annotated[Path | None, _flag("data", "Reference rows. By default, the base's.")] = None,
    evaluation: Annotated[Path | None, _flag("evaluation", "Rows to measure on, in place of a holdout.")] = None,
    config: Annotated[Path | None, _flag("config", "How to distil, as TOML. By default, the base's.")] = None,
    gate: Annotated[Path | None, _flag("gate", "Checks that the version must pass, as TOML.")] = None,
    promote: Annotated[str | None, _flag("promote", "The alias to move if the gate passes.", metavar="ALIAS")] = None,
    base: Annotated[
        str | None,
        _flag(
            "base",
            "The version to take left-out parts from.",
            metavar="REF",
            show_default="--promote, or the live version",
        ),
    ] = None,
    keep_shape: Annotated[
        bool,
        typer.Option(
            "--keep-shape",
            help="Keep the base's splits and terms where that costs little.",
            envvar="TREESTILL_KEEP_SHAPE",
        ),
    ] = False,
    baseline: Annotated[
        str | None,
        _flag("baseline", "The version that the gate compares with.", metavar="REF", show_default="--promote"),
    ] = None,
    tag: Annotated[list[str] | None, _flag("tag", "A tag. Repeat it for more.", metavar="NAME=VALUE")] = None,
    form: Annotated[Format | None, _flag("format", "How to print the result.", show_default="table")] = None,
    output: Annotated[
        list[Path] | None, _flag("output", "Also write the result to a .json, .md or .xml file. Repeat it for more.")
    ] = None,
    timeout: Annotated[
        int | None, _flag("timeout", "Cancel the job after this long.", metavar="SECONDS", min=1)
    ] = None,
    write_back: Annotated[
        bool,
        typer.Option(help="Record the result in MLflow, if the model is from there.", envvar="TREESTILL_WRITE_BACK"),
    ] = True,
    offset: Offset = None,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Distil a model on a server, judge it and promote it. Exits 1 if the gate fails, and 2 if it could not run."""
    from treestill._convert import library_of
    from treestill_service._cli import outcomes
    from treestill_service._cli.progress import follow_or_cancel
    from treestill_service.client import Client

    inputs = {Path(path).resolve() for path in (model, data, evaluation, config, gate) if path}
    if clash := [path for path in output or () if path.resolve() in inputs]:
        raise ConfigError(f"--output would overwrite {clash[0]}, which is an input. Give it another name.")
    files = {path: _format_of(path, form) for path in output or ()}
    parts = {"evaluation": evaluation, "config": read_settings(config, "config"), "gate": read_settings(gate, "gate")}
    parts |= {"model": model, "data": data, "tags": read_pairs(tag or [], "tag"), "baseline": baseline}
    if base is None and promote is None and (keep_shape or data is None):
        base = DEFAULT_REF
    parts["keep_shape"] = keep_shape
    with Client(url, api_key) as client:
        with tempfile.TemporaryDirectory(prefix="treestill-") as directory:
            registered = _registered(model, Path(directory))
            if registered is not None:
                parts |= {"model": registered.file, "tags": _with_origin(parts["tags"], registered.origin)}
                parts["inputs"] = _agreed_inputs(registered, parts["config"] or {})
            elif model is None:
                _require_scores(client, name, base or promote, parts["config"])
            if library_of(parts["model"]):
                settings = _config_in_effect(client, name, base or promote, parts["config"])
                settings |= {"columns": registered.columns if registered else None, "offset": offset}
                parts["model"] = _converted(Path(parts["model"]), data or evaluation, settings, Path(directory))
            if sent := parts["model"] or data:
                typer.echo(f"Uploading {Path(sent).name}.", err=True)
            job = _submit(client, name, base, promote, parts)
        job = follow_or_cancel(client, job, timeout)
        version, report = _version_and_report(client, job)
        page = _report_page(client, version) if registered and write_back and version else None
        changes, links = _changes_and_links(client, job) if "markdown" in (form, *files.values()) else ([], {})
    writers: dict[str, Callable[[Job, FidelityReport | None], str]] = {
        "table": outcomes.as_table,
        "json": outcomes.as_json,
        "markdown": partial(outcomes.as_markdown, changes=changes, links=links),
        "junit": outcomes.as_junit,
    }
    typer.echo(writers[form or "table"](job, report))
    for path, kind in files.items():
        _write(path, writers[kind](job, report) + "\n")
    if fault := outcomes.fault_of(job):
        typer.echo(f"Error: {fault}", err=True)
    status = outcomes.exit_status(job)
    if registered is not None and write_back and job.version is not None:
        try:
            _write_back(registered, page, job, version, report)
        except TreestillError as error:
            typer.echo(f"Error: {error} The result above stands.", err=True)
            status = status or COULD_NOT_RUN
    raise typer.Exit(status)


def _changes_and_links(client: "Client", job: "Job") -> tuple[list[str], dict[str, str]]:
    """Compare the version with its baseline, or with what it is to replace. A diff that fails costs no result."""
    if job.version is None:
        return [], {}
    model = f"{without_credentials(client.url)}/models/{job.model}"
    links = {"The report": f"{model}/trees/{job.version}"}
    before = (job.gate and job.gate.baseline_version) or (job.promotion and job.promotion.previous_version)
    if not before or before == job.version:
        return [], links
    try:
        changes = client.diff(job.model, before, job.version)["summary"]
    except TreestillError:
        return [], links
    return changes, links | {f"The diff from version {before}": f"{model}/diff?before={before}&after={job.version}"}


def _registered(model: str | None, directory: Path) -> RegisteredModel | None:
    if model is None or not is_mlflow_uri(model):
        return None
    typer.echo(f"Fetching {model}.", err=True)
    return fetch(model, directory)


def _converted(model: Path, table: Path | None, settings: dict[str, Any], directory: Path) -> Path:
    if table is None:
        raise ConfigError(f"Give --data: {model.name} must be converted to ONNX, and that is checked on a table.")
    write_converted(model, table, target := directory / f"{model.stem}.onnx", settings)
    return target


def _agreed_inputs(registered: RegisteredModel, config: dict[str, Any]) -> dict[str, list[str]] | None:
    """A config may give the table's own names for the signature's columns, but not another order."""
    own = config.get("inputs")
    for name, columns in (registered.inputs or {}).items():
        given = own.get(name) if isinstance(own, dict) else None
        if isinstance(given, list) and given != columns and sorted(map(str, given)) == sorted(columns):
            raise ConfigError("The config key 'inputs' has another order than the model's MLflow signature. Remove it.")
    return registered.inputs


def _with_origin(tags: dict[str, str], origin: dict[str, str]) -> dict[str, str]:
    if clash := sorted(tags.keys() & origin.keys()):
        raise ConfigError(f"The tag '{clash[0]}' records where the model came from. Give yours another name.")
    return tags | origin


def _report_page(client: "Client", version: "VersionDocument") -> str | None:
    with tempfile.TemporaryDirectory(prefix="treestill-") as directory, contextlib.suppress(TreestillError):
        client.save_report(version.model, version.version, path := Path(directory, "report.html"))
        return path.read_text("utf-8")
    return None


def _write_back(
    registered: RegisteredModel,
    page: str | None,
    job: "Job",
    version: "VersionDocument | None",
    report: "FidelityReport | None",
) -> None:
    """Every tag is set each time, so that none is left over from an earlier result."""
    from treestill_service._cli.outcomes import as_json
    from treestill_service._cli.printing import json_text

    tags = {
        "model": job.model,
        "version": str(job.version),
        "tree_sha256": version.sha256 if version else "unknown",
        "grade": report["verdict"]["grade"] if report else "unknown",
        "gate": "none" if job.gate is None else "passed" if job.gate.passed else "failed",
    }
    reports = {"result.json": as_json(job, report)}
    if page and report:
        reports |= {"report.html": page, "fidelity.json": json_text(report)}
    registered.write_back(tags, f"treestill/{job.model}/{job.version}", reports)
    typer.echo(f"Wrote the result back to {registered.origin['mlflow.uri']}.", err=True)


def _format_of(path: Path, printed: Format | None) -> Format:
    """Also empty the file: a bad path then stops the run before it promotes, and no stale result survives."""
    kind = _SUFFIXES.get(path.suffix.lower(), printed)
    if kind is None:
        raise ConfigError(f"End the name of {path} in {', '.join(_SUFFIXES)}, or give --format.")
    _write(path, "")
    return kind


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None


def _config_in_effect(client: "Client", name: str, base: str | None, config: dict[str, Any] | None) -> dict[str, Any]:
    if config is None and base is not None:
        with contextlib.suppress(TreestillError):
            config = client.version(name, base).submitted_config
    return dict(config or {})


def _require_scores(client: "Client", name: str, base: str | None, config: dict[str, Any] | None) -> None:
    """The server would take the base's model file, and a pipeline that forgot its own would pass on the old one."""
    if not _config_in_effect(client, name, base, config).get("score_columns"):
        raise ConfigError("Give --model, or a --config whose score_columns name the table's columns of scores.")


def _submit(client: "Client", name: str, base: str | None, promote: str | None, parts: dict[str, Any]) -> "Job":
    needs_base = (
        parts["data"] is None or parts["config"] is None or parts["keep_shape"] or parts["config"].get("keep_shape")
    )
    if base is None and promote is not None and needs_base:
        try:
            return client.submit(name, promote=promote, base=promote, **parts)
        except TreestillError as error:
            # A first run has no alias yet. Asking beforehand would need a key that may read.
            if error.code not in ("model_not_found", "alias_not_found"):
                raise
    if base is None and parts["data"] is None:
        raise ConfigError(f"Give --data: '{promote}' points to no version of '{name}' yet, so no table can be reused.")
    return client.submit(name, promote=promote, base=base, **parts)


def _version_and_report(client: "Client", job: "Job") -> "tuple[VersionDocument, FidelityReport] | tuple[None, None]":
    """The job's result stands without these, which a key that may only distil cannot read."""
    if job.version is None:
        return None, None
    from treestill._render import visible

    try:
        version = client.version(job.model, job.version)
        for warning in version.warnings:
            typer.echo(f"Warning: {visible(warning)}", err=True)
        return version, client.fidelity(job.model, job.version)
    except TreestillError as error:
        typer.echo(f"The version's warnings and fidelity are not shown. {error}", err=True)
        return None, None
