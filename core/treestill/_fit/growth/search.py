"""The SSE search: the split of a node that lets two separate fits of its design leave the least error."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import RANK_TOLERANCE, group_grams, order_by_group, sides_sse
from treestill._fit.growth.node import Cut
from treestill._fit.growth.prefetch import column_of
from treestill._fit.growth.scans import assign_bins, scan_ordered, scan_subsets
from treestill._fit.growth.screening import group_scores

# Splits whose SSE differs by less than this share of the node's are tied.
TIE = 1e-10
_LEVELS_ALWAYS_ENUMERATED = 6
_MOST_LEVELS_ENUMERATED = 12
_ENUMERATION_FLOPS = 2e9


def best_cut(design: Design, columns: Iterable[int], least: int, quantiles: int | None = None) -> Cut | None:
    """Return the best split with `least` real rows on each side. Ties go to the first column, then the lowest cut.

    A number is cut at every distinct value, or only at `quantiles` quantiles. Its missing values are tried on
    both sides, and alone.
    """
    best: Cut | None = None
    for column in columns:
        to_beat = design.sse - best.gain if best else math.inf
        if design.sample.n_levels[column]:
            best = _best_level_set(design, column, least, to_beat) or best
        else:
            best = _best_threshold(design, column, least, quantiles, to_beat) or best
    return best


def gain_of(design: Design, goes_left: Mask) -> float:
    """Return how much separate fits to the two sides lower the SSE."""
    rows, total = np.flatnonzero(goes_left), design.residual_gram
    left = group_grams(design.matrix, rows, np.array([0, len(rows)]))[0]
    sides = sides_sse(left, total, design.width, RANK_TOLERANCE * total.diagonal(), np.empty_like(total))
    return max(design.sse - sum(sides), 0.0)


def level_groups(values: Floats, n_levels: int) -> tuple[Indices, Indices]:
    """Return the level codes that occur, with `n_levels` for missing, and each row's index among them."""
    codes = np.where(np.isnan(values), n_levels, values).astype(np.int64)
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[codes]


def level_cut(column: int, gain: float, present: Indices, left: Indices, n_levels: int) -> Cut:
    """Return the cut that parts `present[left]` from the other levels. The first level is always on the left."""
    is_left = np.isin(np.arange(len(present)), left)
    is_left = is_left == is_left[0]
    given = present < n_levels
    return Cut(
        column,
        gain,
        left_levels=tuple(present[is_left & given].tolist()),
        right_levels=tuple(present[~is_left & given].tolist()),
        missing_left=None if given.all() else bool(is_left[-1]),
    )


def _best_threshold(design: Design, column: int, least: int, quantiles: int | None, to_beat: float) -> Cut | None:
    values = column_of(design.sample.x, design.rows, column)
    best = None
    for order, cuts, missing_left in orderings(values, least, quantiles):
        sse, cut = _scan(design, order, cuts, least, to_beat)
        if cut >= 0:
            to_beat = sse
            previous = cuts[cuts < cut].max(initial=0)
            threshold = float(np.nanmax(values[order[previous:cut]]))
            best = Cut(column, max(design.sse - sse, 0.0), threshold, missing_left=missing_left)
    return best


def orderings(values: Floats, least: int, quantiles: int | None) -> Iterator[tuple[Indices, Indices, bool | None]]:
    """Yield row orders, each with the positions at which it may be cut and the side of its missing values."""
    missing = np.isnan(values)
    n_missing = np.count_nonzero(missing)
    n_given = len(values) - n_missing
    if not n_given:
        return
    if quantiles is None:
        order = np.argsort(np.where(missing, np.inf, values) if n_missing else values)
        ordered = values[order[:n_given]]
        cuts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    else:
        edges = quantile_edges(np.sort(values)[:n_given], least, quantiles)
        order, starts = order_by_group(assign_bins(values, edges), len(edges) + 2)
        cuts = starts[(starts > 0) & (starts < n_given)]
    if not n_missing:
        yield order, cuts, None
        return
    yield order, np.append(cuts, n_given), False
    yield np.roll(order, n_missing), cuts + n_missing, True


def quantile_edges(ordered: Floats, least: int, quantiles: int) -> Floats:
    """SLIM's candidates: quantiles of what remains without the `least` lowest and highest values."""
    inner = ordered[least:-least] if len(ordered) > 2 * least else ordered
    edges = inner[-(-np.arange(1, quantiles) * len(inner) // quantiles) - 1]
    # The two outermost cuts too: otherwise a rare value at either end, as in a 0/1 column, has no candidate.
    below_top = ordered[max(np.searchsorted(ordered, inner[-1]) - 1, 0)]
    return np.unique([ordered[min(least, len(ordered)) - 1], *edges, below_top])


def _scan(design: Design, order: Indices, cuts: Indices, least: int, to_beat: float) -> tuple[float, int]:
    n_real = design.sample.count_real(design.rows)
    real_left = cuts if n_real == len(order) else np.cumsum(order < n_real)[cuts - 1]
    cuts = cuts[(real_left >= least) & (real_left <= n_real - least)]
    if not len(cuts):
        return to_beat, -1
    return scan_ordered(design.matrix, design.width, design.residual_gram, order, cuts, to_beat, TIE * design.sse)


def _best_level_set(design: Design, column: int, least: int, to_beat: float) -> Cut | None:
    n_levels = design.sample.n_levels[column]
    present, groups = level_groups(design.sample.x[design.rows, column], n_levels)
    if len(present) < 2:
        return None
    if _can_enumerate(len(present), design.width):
        grams = group_grams(design.matrix, *order_by_group(groups, len(present)))
        sizes = np.bincount(groups[: design.sample.count_real(design.rows)], minlength=len(present))
        sse, found = scan_subsets(grams, design.width, design.residual_gram, sizes, least, to_beat, TIE * design.sse)
        left: Indices = np.flatnonzero(found >> np.arange(len(present)) & 1)
    else:
        ranking = order_levels(*group_scores(design, groups, len(present)))
        order, starts = order_by_group(np.argsort(ranking)[groups], len(present))
        sse, found = _scan(design, order, starts[1:-1], least, to_beat)
        left = ranking[: np.searchsorted(starts, found)]
    return level_cut(column, max(design.sse - sse, 0.0), present, left, n_levels) if found >= 0 else None


def _can_enumerate(levels: int, width: int) -> bool:
    affordable = levels <= _MOST_LEVELS_ENUMERATED and 2**levels * width**3 / 3 <= _ENUMERATION_FLOPS
    return levels <= _LEVELS_ALWAYS_ENUMERATED or affordable


def order_levels(pulls: Floats, weights: Floats) -> Indices:
    """Order levels along the direction in which their own fits would most differ, given their sums of scores.

    With constant leaves and one output this is the order of their means, which is known to hold the best split.
    """
    sizes = np.sqrt(np.maximum(weights, np.finfo(float).tiny))[:, None]
    direction = np.linalg.svd(pulls / sizes, full_matrices=False)[2][0]
    direction *= np.sign(direction[np.abs(direction).argmax()])
    return np.argsort(pulls @ direction / sizes[:, 0] ** 2, kind="stable")
