"""Whether rows have drifted now: the latest that are like one another are judged, however long the past before them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from treestill._base.arrays import Indices
from treestill._drift.histograms import ROWS, Tally
from treestill._drift.judging import FEW_ROWS, DriftJudge
from treestill._drift.shapes import Drift

# The rows are looked at again and again, so one look may seldom take chance for a change.
_FALSE_CHANGES = 2e-5
# Roughly the PSI between the two sides. With enough rows, any two days would differ.
_LEAST_CHANGE = 0.01
# A bin with less variance is far from normal, and would overstate the evidence.
_LEAST_VARIANCE = 3


class Latest(NamedTuple):
    """`drift` is of the parts from `first` on. If they have drifted, that began with the part `began`."""

    drift: Drift
    first: int
    began: int | None


def latest_drift(judge: DriftJudge, parts: Sequence[Tally]) -> Latest:
    """`parts` are in the order of time. Too few rows to clear an alarm are judged with those before them."""
    starts = _changes_backwards(judge, parts)
    for first in starts:
        drift = judge.drift(Tally.total(parts[first:]))
        if drift["drifted"] or drift["n"] >= FEW_ROWS:
            break
    if not drift["drifted"]:
        return Latest(drift, first, None)
    began = first
    for earlier in starts:
        if not judge.drift(Tally.total(parts[earlier:began]))["drifted"]:
            break
        began = earlier
    return Latest(drift, first, began)


def steady_beginning(judge: DriftJudge, parts: Sequence[Tally]) -> int:
    """Return how many of one file's parts are like the reference before the rest is not, or 0.

    A sorted file changes along its length too. But its whole is like the reference, and its beginning is not.
    """

    def differs(own: Sequence[Tally]) -> int:
        return _change(*_by_section(judge, [judge.histograms.reference, Tally.total(own)]))

    step = differs(parts) and _change(*_by_section(judge, parts))
    return step if step and not differs(parts[:step]) else 0


def _by_section(judge: DriftJudge, parts: Sequence[Tally]) -> tuple[list[Indices], Indices]:
    counts = [judge.histograms.counts(part, judge.decision) for part in parts]
    sections = [np.array([own[name] for own in counts]) for name in (counts[0] if counts else ()) if name != ROWS]
    return sections, np.array([own[ROWS][0] for own in counts])


def _changes_backwards(judge: DriftJudge, parts: Sequence[Tally]) -> Iterator[int]:
    """Yield the start of each run of like parts, by binary segmentation. The last is 0."""
    sections, rows = _by_section(judge, parts)
    starts, end = [0], len(parts)
    while starts:
        span = slice(starts[-1], end)
        if step := _change([section[span] for section in sections], rows[span]):
            starts.append(starts[-1] + step)
        else:
            yield (end := starts.pop())


def _change(sections: list[Indices], rows: Indices) -> int:
    """Return how many parts come before the clearest change, or 0 if there is none."""
    if len(rows) < 2:
        return 0
    evidence = np.zeros(len(rows) - 1)
    for counts in sections:
        # A lone bin is a rate of all rows. Any other section may cover only some, such as those with an answer.
        sizes = np.cumsum(rows if counts.shape[1] == 1 else counts.sum(axis=1))
        share, totals = sizes[:-1] / max(sizes[-1], 1), counts.sum(axis=0)
        variance = np.outer(share * (1 - share), totals)
        floored = np.maximum(variance, _LEAST_VARIANCE)
        statistic = ((counts.cumsum(axis=0)[:-1] - np.outer(share, totals)) ** 2 / floored).sum(axis=1)
        freedom = np.maximum((variance / floored).sum(axis=1) - 1, 1)
        is_large = statistic - freedom >= _LEAST_CHANGE * sizes[:-1] * (1 - share)
        evidence += (statistic - freedom) * (is_large & (chdtrc(freedom, statistic) < _FALSE_CHANGES / len(sections)))
    return int(evidence.argmax()) + 1 if evidence.any() else 0
