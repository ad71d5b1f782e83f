"""How well a table's column fits what the graph shows of one position of an input.

A cost is like minus a log-likelihood, so costs add up over positions, and only their differences mean anything. The
tails are heavy, since a table is often later, smaller or narrower than the one that the model was trained on.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treestill._base.arrays import Floats, Mask
from treestill._blackbox.description import Usage

IMPOSSIBLE = 1e4
_MOST_ROWS = 20_000
_SAME_ROWS = 10.0  # The graph holds a figure of this very column, to the last digit.
_INDEPENDENT_CUTS = 16  # Trees cut again and again where the target changes, so more cuts say no more.
_WRONG_KIND = 8.0  # Whole numbers where fractions are expected, or the reverse.
_UNKNOWN_LEVELS = 24.0
_OTHER_SCALER = 2.0  # Most scalers standardise.
_FRACTIONS_END = 2**17  # Above this, float32 keeps too little of a fraction.


@dataclass(frozen=True)
class Position:
    usage: Usage
    is_text: bool


def compare(positions: Sequence[Position], columns: Sequence[NDArray[Any]]) -> tuple[Floats, Mask]:
    """Return (positions, columns): the costs, and where the column is nothing like the position."""
    costs = np.zeros((len(positions), len(columns)))
    misfits = np.zeros(costs.shape, dtype=bool)
    usages = [position.usage for position in positions]
    cuts, scalings = _Cuts(usages), _Scalings(usages)
    exact = np.zeros(costs.shape, dtype=bool)
    for index, cells in enumerate(columns):
        is_text = cells.dtype == object
        values = cells[~np.equal(cells, np.array(None))] if is_text else cells[np.isfinite(cells)]
        if len(values) and not is_text:
            exact[:, index] = scalings.are_of(values)
        if len(values := values[:: len(values) // _MOST_ROWS + 1]):
            parts = [_of_levels(usages, values)] + ([] if is_text else [cuts.of(values), scalings.of(values)])
            costs[:, index] = np.minimum(np.nan_to_num(sum(cost for cost, _ in parts), nan=IMPOSSIBLE), IMPOSSIBLE)
            misfits[:, index] = np.any([misfit for _, misfit in parts], axis=0)
        other_kind = np.array([position.is_text != is_text for position in positions])
        costs[other_kind, index], misfits[other_kind, index] = IMPOSSIBLE, True
    if exact[scalings.are_known].any(axis=1).all():  # One flag's mean could agree by chance.
        costs -= 2 * _SAME_ROWS * exact
    return costs, misfits


def _of_levels(usages: Sequence[Usage], values: NDArray[Any]) -> tuple[Floats, Mask]:
    costs, misfits = np.zeros(len(usages)), np.zeros(len(usages), dtype=bool)
    coded = [(index, usage) for index, usage in enumerate(usages) if "levels" in usage or "codes" in usage]
    cells = values.tolist() if coded else []
    counts = Counter(cell if isinstance(cell, str) else repr(cell).removesuffix(".0") for cell in cells)
    is_whole = values.dtype != object and not (values % 1).any()
    for index, usage in coded:
        known = set(usage.get("levels") or map(str, usage["codes"]))
        found = known & counts.keys()
        absent = 1 - len(found) / len(known)
        if "levels" in usage:
            unknown = 1 - sum(counts[level] for level in found) / len(values)
            costs[index], misfits[index] = _UNKNOWN_LEVELS * (unknown + absent / 4), not found
        else:  # Trees need not test every level.
            costs[index] = _WRONG_KIND * (absent + (not is_whole)) + np.log(max(1, len(counts) / len(known)))
            misfits[index] = not is_whole
    return costs, misfits


def _on_halves(values: Floats) -> Mask:
    return np.abs(2 * values - np.round(2 * values)) < 2e-3


class _Cuts:
    """Trees cut between a column's values: most often where these are dense, or else anywhere in their range."""

    def __init__(self, usages: Sequence[Usage]) -> None:
        self._counts = np.array([len(usage.get("cuts", ())) for usage in usages])
        self._owners = np.repeat(np.arange(len(usages)), self._counts)
        self._cuts = np.array([cut for usage in usages for cut in usage.get("cuts", ())], dtype=np.float64)
        self._are_long = np.array([float(f"{cut:.5g}") != float(f"{cut:.7g}") for cut in self._cuts], dtype=bool)
        self._are_long &= ~_on_halves(self._cuts) & (np.abs(self._cuts) > 1e-30)
        # Cuts between whole numbers are whole or halves. LightGBM cuts any column at 0.
        telling = (np.abs(self._cuts) > 0.01) & (np.abs(self._cuts) < _FRACTIONS_END)
        halves, others = (self._sum(telling & kind) for kind in (_on_halves(self._cuts), ~_on_halves(self._cuts)))
        self._for_whole = np.where(halves > 2 * others, np.minimum(halves, 3) / 3, 0)
        # Extra trees and isolation forests cut whole numbers anywhere.
        self._for_fractions = np.where(others > 2 * halves, np.minimum(others, 3) / 3, 0) * self._for_whole.any()

    def _sum(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self._owners, values, len(self._counts)).astype(np.float64)

    def _are_from(self, distinct: Floats) -> Mask:
        """A cut of many digits that is a value, or halfway between two neighbours, was made from these rows."""
        after = np.searchsorted(distinct, self._cuts)
        below, above = distinct[np.maximum(after - 1, 0)], distinct[np.minimum(after, len(distinct) - 1)]
        gaps = np.abs(np.array([below, above, (below + above) / 2]) - self._cuts).min(axis=0)
        return np.asarray(self._are_long & (gaps < 1.5e-7 * np.abs(self._cuts)))

    def of(self, values: Floats) -> tuple[Floats, Mask]:
        distinct, cuts = np.unique(values), self._cuts
        span = (distinct[-1] - distinct[0]) or max(abs(distinct[0]), 1)
        margin = span * (0.01 + 2 / len(values))
        low, high = distinct[0] - margin, distinct[-1] + margin
        inside = (cuts >= low) & (cuts <= high)
        bins = int(np.clip(np.sqrt(len(distinct)) / 2, 1, 10))
        edges = np.array([low, *np.quantile(distinct, np.arange(1, bins) / bins), high])
        dense = 1 / (bins * np.diff(edges))[np.clip(np.searchsorted(edges, cuts) - 1, 0, bins - 1)]
        beyond = 2 / (np.pi * span * (1 + (2 * (cuts - np.median(distinct)) / span) ** 2))
        density = inside * (0.6 * dense + 0.3 / (high - low)) + 0.1 * beyond
        counts = np.maximum(self._counts, 1)
        costs = -self._sum(np.log(density)) * np.minimum(1, min(_INDEPENDENT_CUTS, len(values) / 6) / counts)
        costs -= _SAME_ROWS * (self._sum(self._are_from(distinct)) >= np.maximum(3, 0.15 * counts))
        if not (distinct % 1).any():
            costs += _WRONG_KIND * self._for_fractions * (len(distinct) > 1)
        elif _on_halves(distinct).mean() < 0.5:
            costs += _WRONG_KIND * self._for_whole
        ranks = np.searchsorted(distinct, cuts)
        gaps_cut = self._sum(np.diff(ranks + self._owners * (len(distinct) + 1), prepend=-1) != 0)
        is_outside = (self._counts > 0) & (self._sum(inside) < 0.1 * counts)
        is_sliver = (self._counts >= 10) & (gaps_cut <= 2) & ((len(distinct) >= 10) | (self._for_fractions > 0))
        return costs, (is_outside | is_sliver) & (len(distinct) > 1)


class _Scalings:
    """A scaler holds a column's middle and spread, or its least value and range. An imputer holds its middle."""

    def __init__(self, usages: Sequence[Usage]) -> None:
        self._origins, self._units = np.array([usage.get("scaling", [np.nan] * 2) for usage in usages]).T
        self._fills = np.array([usage.get("fill", np.nan) for usage in usages])
        self.are_known = ~np.isnan(self._units)

    def are_of(self, values: Floats) -> Mask:
        """Which scalers were fitted to exactly these values."""
        kinds = [(values.mean(), values.std()), (values.mean(), values.std(ddof=1)), (values.min(), np.ptp(values))]
        origins, units = np.array(kinds).T[:, :, None]
        tolerance = 2e-6 * (np.abs(origins) + units)
        agree = (np.abs(self._origins - origins) <= tolerance) & (
            np.abs(self._units - (units + (units == 0))) <= tolerance
        )
        return np.asarray(agree.any(axis=0))

    def of(self, values: Floats) -> tuple[Floats, Mask]:
        least, lower, median, upper, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
        mean, spread, span = values.mean(), values.std() or 1, (most - least) or 1
        kinds = [(mean, spread), (least, span), (median, (upper - lower) or 1), (least + span / 2, span / 2)]
        origins, units = np.array([*kinds, (0, max(-least, most) or 1)]).T[:, :, None]
        # A scaler may only centre, or only divide.
        is_centred, is_divided = self._origins != 0, self._units != 1
        shifts = np.abs(self._origins - origins) / np.where(is_divided, np.sqrt(units * self._units), spread)
        shifts[[0, 2]] *= is_centred
        stretches = np.abs(np.log(self._units / units)) * is_divided
        noise = 0.15 + 1 / np.sqrt(len(values))
        costs = 4.5 * (np.log1p((shifts / noise) ** 2) + np.log1p((stretches / noise) ** 2))
        costs[1:] += _OTHER_SCALER
        gaps = np.minimum(np.abs(self._fills - mean), np.abs(self._fills - median)) / spread
        total = np.nan_to_num(costs.min(axis=0)) + np.nan_to_num(1.5 * np.log1p((gaps / noise) ** 2))
        return total, ((shifts > 3) | (stretches > np.log(8))).all(axis=0) & (most > least)
