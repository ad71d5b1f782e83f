"""Compares a version's stored explanations with its reference rows, as a whole and period by period."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import cast

from treestill._base import counted, listed
from treestill._drift import Tally
from treestill._report import checked_report
from treestill._tree import FrozenTree
from treestill_service._batches.queries import rows_chosen_by_class
from treestill_service._drift.shapes import Selection, Step, VersionDrift
from treestill_service._journal.notary import Notary
from treestill_service._platform.database.connections import Database
from treestill_service._platform.ids import timestamp
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.queries.standings import keep_drift_finding
from treestill_service._versions.queries.versions import Version
from treestill_service._versions.reopening import row_counter
from treestill_service._versions.standing import DriftFinding

# Values, rather than rows, so that a request for a wide model takes no longer.
_VALUES_PER_REQUEST = 1_000_000
_MOST_ROWS_PER_REQUEST = 50_000
_FEATURES_OVER_TIME = 10
_LEAST_CHOSEN_SHARE = 0.02
_CHOSEN = (
    "Batches stored only their '{label}' rows, so these rows are no fair sample, and that alone can look like drift. "
    "Ask for that label alone, or check a whole file."
)
# A list has no room for the warning that fewer rows show only a large change.
_LEAST_TO_CLEAR = 100
# The span, in hours, below which each step is used.
_STEPS: dict[Step, int] = {"hour": 48, "day": 24 * 92, "week": 24 * 7 * 104}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


async def measure_drift(service: Service, version: Version, selection: Selection) -> VersionDrift:
    """A large backlog takes several requests: `pending` says how much is left."""
    await asyncio.to_thread(service[Notary].try_to_seal)
    budget = min(_MOST_ROWS_PER_REQUEST, _VALUES_PER_REQUEST / len(version.signature["columns"]))
    drift = await service.analyses.run(stored_drift, version, selection, budget)
    finding = _finding(drift)
    if (drift["drifted"] or drift["drifted_lately"]) and selection.label is None:
        chosen = await asyncio.to_thread(_chosen_classes, service.database, version, selection, drift["n"])
        drift["warnings"] += [_CHOSEN.format(label=label) for label in chosen]
        finding = None if chosen else finding
    # Part of the rows can raise an alarm, but cannot clear one.
    if selection == Selection() and not (drift["pending"] and finding in ("steady", None)):
        await asyncio.to_thread(keep_drift_finding, service.database, version, finding)
    return drift


def _chosen_classes(database: Database, version: Version, selection: Selection, rows: int) -> list[str]:
    """Storing only the declines looks like drift, and must not mark the version as drifted."""
    with database.read() as connection:
        chosen = rows_chosen_by_class(connection, version, selection)
    return [label for label, count in chosen.items() if count >= _LEAST_CHOSEN_SHARE * rows]


def _finding(drift: VersionDrift) -> DriftFinding | None:
    if drift["drifted"]:
        return "drifted"
    return "drifted_lately" if drift["drifted_lately"] else "steady" if drift["n"] >= _LEAST_TO_CLEAR else None


def stored_drift(workshop: Workshop, version: Version, selection: Selection, budget: float) -> VersionDrift:
    from treestill._drift import DriftJudge
    from treestill_service._drift.counting import ExplanationCounter

    if selection.since and selection.until and selection.since >= selection.until:
        raise Problem(422, "invalid_request", "since must be before until.")
    counter = row_counter(workshop, version)
    groups, decision = version.config.get("feature_groups") or {}, _decision(counter.tree, selection.label)
    judge = DriftJudge(counter.histograms, counter.tree, checked_report(version.fidelity), groups, decision)
    found = ExplanationCounter(workshop, version, counter, min(budget, counter.most_rows)).count(selection)

    blocks = [block for block in found.blocks if block.tally]
    span = blocks[-1].hour - blocks[0].hour if blocks else 0
    step: Step = next((step for step, longest in _STEPS.items() if span < longest), "quarter")
    by_start = defaultdict(list)
    for block in blocks:
        by_start[_start_of(_EPOCH + timedelta(hours=block.hour), step)].append(block.tally or b"")
    tallies = {start: Tally.total(map(Tally.from_bytes, stored)) for start, stored in by_start.items()}
    drift = judge.drift(Tally.total(tallies.values()))
    # A long steady past dilutes a recent change. The last period may have only begun, so the one before counts too.
    recent = {start: judge.drift(tallies[start]) for start in list(tallies)[-2:]}
    changed = [start for start, own in recent.items() if own["drifted"]]
    lately = [entry for start in changed[-1:] for entry in recent[start]["features"] if entry["drifted"]]
    ranked = [*lately[: _FEATURES_OVER_TIME // 2], *drift["features"]]
    leading = list(dict.fromkeys(entry["feature"] for entry in ranked))[:_FEATURES_OVER_TIME]
    if changed and not drift["drifted"]:
        since = f"{changed[-1]:%Y-%m-%dT%H:%MZ}" if step == "hour" else f"{changed[-1]:%Y-%m-%d}"
        drift["summary"] += f" But the {step} from {since} is another matter. {recent[changed[-1]]['summary']}"
    periods = [judge.period(timestamp(start), tally, leading) for start, tally in tallies.items()]
    if found.pending:
        drift["summary"] += (
            f" This is not the whole answer: {counted(found.pending, 'explanation')} must still be counted."
        )
    return cast(
        VersionDrift,
        {
            "model": version.model,
            "version": version.version,
            **selection.spelled(),
            "pending": found.pending,
            "left_out": sum(block.left_out for block in found.blocks),
            **drift,
            "drifted_lately": bool(changed),
            "step": step,
            "periods": [period for period in periods if period],
        },
    )


def _decision(tree: FrozenTree, label: str | None) -> int | None:
    if label is None:
        return None
    classes = [str(name) for name in tree.classes or ()]
    if label not in classes:
        known = f"Its classes are {listed(classes)}." if classes else "It is a regressor, so leave label out."
        raise Problem(422, "invalid_request", f"This version has no class {label!r:.60}. {known}")
    return classes.index(label)


def _start_of(hour: datetime, step: Step) -> datetime:
    day = hour.replace(hour=0)
    return {
        "hour": hour,
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "quarter": day.replace(month=day.month - (day.month - 1) % 3, day=1),
    }[step]
