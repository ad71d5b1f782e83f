"""The command that says whether a version's rows have drifted."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treestill._base import ConfigError, DataError, percent
from treestill_service._cli.options import CHECK_FAILED, ApiKey, AsJson, Name, Url, connect, read_settings
from treestill_service._platform.names import DEFAULT_REF

if TYPE_CHECKING:
    from treestill._drift import Drift, DriftRate

commands = typer.Typer()

_STEADY_FEATURES_SHOWN = 10
_LEAST_CHANGE_SHOWN = 0.002
_TIME = "A date, or a time with its zone."


@commands.command()
def drift(
    name: Name,
    ref: Annotated[
        str, typer.Option(help="A version's number, an alias or 'latest'.", show_default="the live version")
    ] = DEFAULT_REF,
    since: Annotated[str | None, typer.Option(help=f"Explanations stored from then on. {_TIME}")] = None,
    until: Annotated[str | None, typer.Option(help=f"Explanations stored before then. {_TIME}")] = None,
    label: Annotated[str | None, typer.Option(help="Only the rows of this class, if only those are explained.")] = None,
    data: Annotated[Path | None, typer.Option(help="Check this table instead, as an evaluation.")] = None,
    gate: Annotated[Path | None, typer.Option(help="Exit by this gate's checks instead.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Compare a version's latest explanations, or a table, with its reference rows. Exits 1 if they have drifted."""
    from treestill._gate import Gate, judge
    from treestill_service._cli.outcomes import checks_text
    from treestill_service._cli.printing import json_text, truth_lines

    if data and (since or until or label):
        raise ConfigError("--since, --until and --label choose among stored explanations, so leave them or --data out.")
    checks = Gate.parse(read_settings(gate, "gate")) if gate else None
    if checks and checks.needs_diff:
        raise ConfigError("This command has no baseline, so its gate can have neither max_drop nor 'diff.' checks.")
    found: Drift | None
    evaluation = None
    with connect(url, api_key) as client:
        if data:
            evaluation = client.evaluate(name, data, ref)
            if (found := evaluation.get("drift")) is None:
                raise DataError(evaluation["unavailable"].get("drift", "This server does not measure drift."))
            found["warnings"] += evaluation["warnings"]
            version, record = (
                evaluation["version"],
                {"evaluation_id": evaluation["id"], "accuracy": evaluation["accuracy"]},
            )
        else:
            found = stored = client.drift(name, ref, since=since, until=until, label=label)
            if stored["pending"]:
                raise DataError(f"Explanations arrive faster than they are counted. {stored['summary']} Give --until.")
            version, record = stored["version"], {}
        result = checks and judge(checks, client.fidelity(name, version), drift=found, evaluation=evaluation)

    if as_json:
        typer.echo(json_text({"model": name, "version": version, **record, **found, "gate": result}))
    else:
        verdict = [checks_text(result["checks"]), result["summary"]] if result else []
        truth = "\n".join(truth_lines(evaluation) if evaluation else ())
        typer.echo("\n\n".join(filter(None, [*_blocks(f"{name}, version {version}: ", found), truth, *verdict])))
    if not result and not found["features"]:
        raise DataError("Nothing was compared, so it is not known whether the rows have drifted.")
    if not result["passed"] if result else found["drifted"]:
        raise typer.Exit(CHECK_FAILED)


def _blocks(lead: str, found: "Drift") -> list[str]:
    from treestill_service._cli.printing import table_text, wrapped

    opening = "\n".join(
        [wrapped(lead + found["summary"], ""), *(wrapped(one, "Warning: ") for one in found["warnings"])]
    )
    if not found["features"]:
        return [opening]
    shown = found["features"][: found["features_drifted"] + _STEADY_FEATURES_SHOWN]
    rows = [
        (_status(one["drifted"]), one["feature"], f"{one['psi']:.3f}", percent(one["reliance"]), *rates)
        for one in shown
        for rates in [(_rate_words(one["missing"]), _rate_words(one["unseen"]))]
    ]
    features = table_text(("Status", "Feature", "PSI", "Reliance", "Missing", "Unseen"), rows)
    if hidden := len(found["features"]) - len(shown):
        features += f"\n{hidden} more raised no alarm; --json lists all."
    others = [
        (_status(part["drifted"]), words, f"PSI {part['psi']:.3f}")
        for words, part in {"Output": found["output"], "Mix of reasons": found["reasons"]}.items()
        if part
    ]
    if decisions := found["decisions"]:
        shares = (f"{one['name']} {_change(one['reference'], one['share'])}" for one in decisions["bins"])
        others.append((_status(decisions["drifted"]), "Decisions", "; ".join(shares)))
    if agreement := found["agreement"]:
        others.append((_status(agreement["drifted"]), "The tree agrees", _rate_words(agreement)))
    return [
        opening,
        features,
        table_text(("Status", "Answers", ""), others) if others else found["unavailable"]["output"],
    ]


def _status(drifted: bool) -> str:
    return "DRIFTED" if drifted else "no alarm"


def _rate_words(rate: "DriftRate") -> str:
    return _change(rate["reference"], rate["share"])


def _change(reference: float | None, share: float | None) -> str:
    is_news = reference is not None and abs((share or 0) - reference) >= _LEAST_CHANGE_SHOWN
    return percent(share or 0) + (f" (was {percent(reference or 0)})" if is_news else "")
