"""Keeps one outlier from flattening every effect curve that shares its scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treestill._render.effects import Curve
from treestill._report.shapes import FidelityReport

Ends = tuple[float, float]

_DWARFS_BY = 5
_NOISE = 1e-6


def usual_ranges(report: FidelityReport) -> dict[str, Ends]:
    """Return each number's 1st and 99th percentile, which are the ends of its curve of reliance."""
    grids = ((entry["feature"], entry["curve"]["values"]) for entry in report.get("reliance", []) if entry["curve"])
    return {name: (float(grid[0]), float(grid[-1])) for name, grid in grids if not isinstance(grid[0], str)}


def without_tails(curve: Curve, usual: Ends | None) -> Curve:
    """Cut off a tail that is longer than the whole of the usual range."""
    if usual is None or curve.levels is not None or len(curve.x) < 2:
        return curve
    (low, high), first, last = usual, curve.x[0], curve.x[-1]
    start, end = low if low - first > high - low else first, high if last - high > high - low else last
    if (start, end) == (first, last) or start >= end or low == high:
        return curve
    x = np.concatenate([[start], curve.x[(curve.x > start) & (curve.x < end)], [end]])
    effects = np.column_stack([np.interp(x, curve.x, column) for column in curve.effects.T])
    return replace(curve, x=x, effects=effects, is_cut=(bool(start > first), bool(end < last)))


def shared_extent(curves: Sequence[Curve], scores: list[int]) -> Ends:
    """Return a scale that holds all curves but the few, at most a fifth, that dwarf the rest."""
    extents = sorted((curve.extent(scores) for curve in curves), key=lambda ends: ends[0] - ends[1])
    spans = [high - low for low, high in extents]
    gaps = (
        count
        for count in range(1, len(spans) // 5 + 1)
        if _NOISE * spans[0] < spans[count] < spans[count - 1] / _DWARFS_BY
    )
    ends = [end for extent in extents[next(gaps, 0) :] for end in extent]
    return min(ends, default=0), max(ends, default=0)
