"""Compares a version's stored explanations with its reference rows: the latest, and period by period."""

import asyncio
import math
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby
from typing import TYPE_CHECKING

from treestill._base import counted, listed
from treestill._drift import Drift
from treestill._report import checked_report
from treestill._tree import FrozenTree
from treestill_service._batches.queries import PartOf, batches_between, unfinished_batches
from treestill_service._drift.queries import Block, keep_finding
from treestill_service._drift.shapes import Selection, Step, VersionDrift
from treestill_service._journal.notary import Notary
from treestill_service._platform.ids import id_after, moment_of, timestamp
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.queries.versions import Version
from treestill_service._versions.reopening import row_counter
from treestill_service._versions.standing import DriftFinding

if TYPE_CHECKING:
    from treestill._drift import DriftJudge, Tally

# Values, rather than rows, so that a request for a wide model takes no longer.
_VALUES_PER_REQUEST = 1_000_000
_MOST_ROWS_PER_REQUEST = 50_000
_FEATURES_OVER_TIME = 10
# The latest requests and batches are looked at one by one, and those before them by the day.
_MOST_ARRIVALS, _MOST_PARTS = 200, 600
# The span, in hours, below which each step is used.
_STEPS: dict[Step, int] = {"hour": 48, "day": 24 * 92, "week": 24 * 7 * 104}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


async def measure_drift(service: Service, version: Version, selection: Selection) -> VersionDrift:
    """A large backlog takes several requests: `pending` says how much is left."""
    await asyncio.to_thread(service[Notary].try_to_seal)
    budget = min(_MOST_ROWS_PER_REQUEST, _VALUES_PER_REQUEST / len(version.signature["columns"]))
    return await service.analyses.run(stored_drift, version, selection, budget)


def stored_drift(workshop: Workshop, version: Version, selection: Selection, budget: float | None) -> VersionDrift:
    """A measurement of all the explanations is kept as the version's finding. With no `budget`, none stay pending."""
    from treestill._drift import FEW_ROWS, DriftJudge
    from treestill_service._drift.counting import ExplanationCounter

    if selection.since and selection.until and selection.since >= selection.until:
        raise Problem(422, "invalid_request", "since must be before until.")
    counter = row_counter(workshop, version)
    groups, decision = version.config.get("feature_groups") or {}, _decision(counter.tree, selection.label)
    judge = DriftJudge(counter.histograms, counter.tree, checked_report(version.fidelity), groups, decision)
    with workshop.database.read() as connection:  # One that ends during the count may have been counted in part.
        running = unfinished_batches(connection, version.model)
    most = math.inf if budget is None else min(budget, counter.most_rows)
    found = ExplanationCounter(workshop, version, counter, most).count(selection)

    with workshop.database.read() as connection:
        running |= unfinished_batches(connection, version.model)
        batches = batches_between(connection, version.model, [block.last_id for block in found.blocks])
    arrivals = _arrivals([block for block in found.blocks if block.tally], batches)
    running &= arrivals.keys()  # Half of a sorted file looks drifted.
    waiting = sum(block.size for job_id in running for block in arrivals.pop(job_id))
    blocks = sorted((block for arrival in arrivals.values() for block in arrival), key=lambda block: block.hour)
    chosen = {part.job_id for part in batches.values() if part.keeps_one_class} & arrivals.keys()
    span = blocks[-1].hour - blocks[0].hour if blocks else 0
    step: Step = next((step for step, longest in _STEPS.items() if span < longest), "quarter")
    by_start = defaultdict(list)
    for block in blocks:
        by_start[_start_of(_EPOCH + timedelta(hours=block.hour), step)].append(block)
    judged, drift, judged_since, since = _now(judge, arrivals, chosen)
    leading = [entry["feature"] for entry in drift["features"][:_FEATURES_OVER_TIME]]
    periods = [judged.period(timestamp(start), _total(own), leading) for start, own in by_start.items()]
    total = sum(period["n"] for period in periods if period)
    label = selection.label if judged is judge else str((judge.tree.classes or [])[judged.decision or 0])
    if judged is not judge:
        drift["summary"] += f" Batches stored only their '{label}' rows, so both sides keep to that class."
    if since:
        drift["summary"] += f" It began on {since:%Y-%m-%d at %H:%M} UTC."
    if drift["n"] < total:
        drift["summary"] += f" These are the latest of {counted(total, 'row')}: those before them were different."
    if waiting:
        drift["summary"] += f" A batch's {counted(waiting, 'row')} will count when it has ended."
    if selection == Selection() and not found.pending:
        finding: DriftFinding | None = "drifted" if since else "steady" if drift["n"] >= FEW_ROWS else None
        keep_finding(workshop.database, version, finding, found.reached, running)
    if found.pending:
        left = counted(found.pending, "explanation")
        drift["summary"] += f" This is not the whole answer: {left} must still be counted."
    return {
        "model": version.model,
        "version": version.version,
        "since": timestamp(since) if since else None,
        "judged_since": timestamp(judged_since) if judged_since else None,
        "until": selection.spelled()["until"],
        "label": label,
        "counted": total,
        "pending": found.pending,
        "left_out": sum(block.left_out for block in found.blocks),
        **drift,
        "drifted_lately": drift["drifted"],
        "step": step,
        "periods": [period for period in periods if period],
    }


def _arrivals(blocks: list[Block], batches: dict[str, PartOf]) -> dict[str, list[Block]]:
    """Join the blocks of each request or batch, in the order of its rows. The last to end comes last."""
    arrivals: dict[str, list[tuple[int, Block]]] = {}
    for block in blocks:
        first = id_after(block.last_id, 0)
        key, position, _ = batches.get(first, (first, 0, False))
        arrivals[key] = arrivals.pop(key, [])
        arrivals[key].append((position, block))
    return {key: [block for _, block in sorted(own, key=lambda pair: pair[0])] for key, own in arrivals.items()}


def _now(
    judge: "DriftJudge", arrivals: dict[str, list[Block]], chosen: set[str]
) -> tuple["DriftJudge", Drift, datetime | None, datetime | None]:
    """Return the judge that has the last word, its finding, when its rows begin, and when their drift began.

    Batches of rows `chosen` for their class are no fair sample, so they count only among the rows of that class.
    """
    from treestill._drift import FEW_ROWS, latest_drift, steady_beginning

    streams = [(judge, whole := [*arrivals.values()])]
    if judge.decision is None and chosen:
        kept = _total([block for key in chosen for block in arrivals[key]])
        decisions = judge.histograms.counts(kept)["decisions", 0].nonzero()[0].tolist()
        fair = [blocks for key, blocks in arrivals.items() if key not in chosen]
        streams = [(judge, fair), *((replace(judge, decision=one), whole) for one in decisions)]
    findings = []
    for own, stream in streams:
        days = groupby(stream[:-_MOST_ARRIVALS], lambda arrival: arrival[-1].hour // 24)
        parts = [[*chain(*day)] for _, day in days]
        for arrival in stream[-_MOST_ARRIVALS:]:
            step = steady_beginning(own, [_total([block]) for block in arrival]) if arrival[1:] else 0
            parts += filter(None, (arrival[:step], arrival[step:]))
        oldest = max(len(parts) - _MOST_PARTS, 0) + 1
        parts[:oldest] = [[*chain(*parts[:oldest])]] if parts else []
        drift, first, began = latest_drift(own, [*map(_total, parts)])
        times = (moment_of(parts[at][0].first_id) if parts and at is not None else None for at in (first, began))
        findings.append((own, drift, next(times), next(times)))
    is_fair = arrivals and [*arrivals][-1] not in chosen and findings[0][1]["n"] >= FEW_ROWS
    steady = findings[0] if is_fair else max(findings, key=lambda one: one[1]["n"])
    return next((one for one in findings if one[1]["drifted"]), steady)


def _total(blocks: list[Block]) -> "Tally":
    from treestill._drift import Tally  # It brings the compiler, which a server must not load as it starts.

    return Tally.total(Tally.from_bytes(block.tally or b"") for block in blocks)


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
