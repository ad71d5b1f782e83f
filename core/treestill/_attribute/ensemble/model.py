"""A model as it was read from its graph: margins that add up over trees and linear terms, and a link to its outputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from treestill._attribute.attributed import Scale, ScaleName
from treestill._attribute.ensemble.exact import Patterns, add_effects
from treestill._attribute.ensemble.trees import Bins, Table, add_leaves
from treestill._base.arrays import Columns, Floats, Indices, Mask

Link = Literal["identity", "logistic", "softmax", "exp"]
LINKS: tuple[Link, ...] = get_args(Link)

_SCALES: dict[Link, ScaleName] = {"identity": "output", "logistic": "log_odds", "softmax": "log_odds", "exp": "log"}
_ROWS_AT_ONCE = 1024
# As for a production score: wide enough for float32 sums over thousands of trees.
_SAME_OUTPUT = 1e-4
_FLOAT32_ROUNDING = 3e-7  # Of the sizes of linear terms, which may be far larger than their sum.


class Placed(NamedTuple):
    """Rows as (columns, rows) `bins`. `linear` is (rows, groups, margins), with no groups if it is all 0."""

    bins: Bins
    linear: Floats


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Bin 0 is for missing. A number is in the first bin whose cut it does not pass. Unknown text is in bin 1."""

    names: list[str]
    levels: list[list[str] | None]  # None for a number.
    cuts: Floats  # Of all the columns, end to end.
    ends: Indices  # Where each column's cuts end.

    def bins(self, columns: Columns) -> Bins:
        bins = np.empty((len(self.names), len(columns[self.names[0]])), np.uint16)
        for own, name, cuts, codes in zip(bins, self.names, self._cuts, self._codes, strict=True):
            if codes is not None:
                own[:] = [codes.get(cell, 1) for cell in columns[name].tolist()]
            else:
                own[:] = np.searchsorted(cuts, np.asarray(columns[name], np.float64), "left")
        # The last cut is infinite, and NaN sorts after it.
        return np.where(self._is_number, (bins + np.uint16(1)) % self._sizes, bins)

    @cached_property
    def _cuts(self) -> list[Floats]:
        return [np.append(cuts, np.inf) for cuts in np.split(self.cuts, self.ends[:-1])]

    @cached_property
    def _sizes(self) -> Bins:
        return np.array([[len(cuts) + 1] for cuts in self._cuts], np.uint16)

    @cached_property
    def _is_number(self) -> Mask:
        return np.array([[levels is None] for levels in self.levels])

    @cached_property
    def _codes(self) -> list[dict[str | None, int] | None]:
        return [
            None if own is None else {None: 0} | {level: at for at, level in enumerate(own, 2)} for own in self.levels
        ]


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """A binary classifier has one margin. It holds no row: of the background there are only counts and means."""

    grid: Grid
    group_of: Indices  # (columns,)
    nodes: Table
    tests: Table
    flags: Mask
    values: Floats  # (nodes, margins), of the leaves
    slopes: Floats  # (columns, margins)
    steps: Floats  # (all the columns' bins, margins), or none if the model has no linear terms
    step_starts: Indices  # (columns,)
    intercept: Floats
    link: Link
    scale: Scale
    unit: Floats  # Each margin's output's spread, or 1 for a probability.
    mean: Floats  # (margins,), over the background
    linear_mean: Floats  # (groups, margins), likewise
    patterns: Patterns
    counts: Patterns
    starts: Indices  # (nodes + 1,): where each node's patterns are
    rows: int  # Of the background.

    @property
    def additive_scale(self) -> ScaleName:
        """Of many classes, it is the log-odds of one against another that add up."""
        return _SCALES[self.link]

    @property
    def is_exact(self) -> bool:
        return self.link != "softmax" and self.additive_scale == self.scale.name

    @cached_property
    def width(self) -> int:
        return int(self.group_of.max()) + 1

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + sum(part.nbytes for part in vars(self).values() if isinstance(part, np.ndarray))

    def place(self, columns: Columns) -> Placed:
        bins = self.grid.bins(columns)
        linear = np.zeros((bins.shape[1], self.width if len(self.steps) else 0, len(self.intercept)))
        for at, name in enumerate(self.grid.names if len(self.steps) else ()):
            linear[:, self.group_of[at]] += self.steps[self.step_starts[at] + bins[at]]
            if self.slopes[at].any():
                linear[:, self.group_of[at]] += (
                    np.nan_to_num(columns[name].astype(np.float64))[:, None] * self.slopes[at]
                )
        return Placed(bins, linear)

    def margins(self, placed: Placed) -> Floats:
        margins = self.intercept + placed.linear.sum(axis=1)
        for part, bins in _in_parts(placed.bins):
            add_leaves(self.nodes, self.tests, self.flags, self.values, bins, margins[part])
        return margins

    def effects(self, placed: Placed) -> Floats:
        """Return the (rows, groups, margins) Shapley values of the margins. With `mean`, they add up to them."""
        effects = np.empty((placed.bins.shape[1], self.width, len(self.mean)))
        for part, bins in _in_parts(placed.bins):
            own = np.zeros((self.width, len(self.mean), bins.shape[1]))
            add_effects(
                self.nodes, self.tests, self.flags, self._terms, self.patterns, self.counts, self.starts, bins, own
            )
            effects[part] = own.transpose(2, 0, 1)
        return effects + (placed.linear - self.linear_mean) if len(self.steps) else effects

    def outputs(self, margins: Floats) -> Floats:
        own = margins
        with np.errstate(over="ignore"):
            if self.link == "logistic":
                own = 1 / (1 + np.exp(-margins))
            elif self.link != "identity":
                own = np.exp(margins - (margins.max(axis=-1, keepdims=True) if self.link == "softmax" else 0.0))
                own = own / own.sum(axis=-1, keepdims=True) if self.link == "softmax" else own
        return np.concatenate([1 - own, own], axis=-1) if self.scale.is_binary else own

    def scores(self, margins: Floats) -> Floats:
        return margins if self.is_exact else self.scale.scores(self.outputs(margins))

    def slopes_of(self, effects: Floats) -> Floats:
        """Return (rows, margins, scores): how scores follow margins, halfway from the background to each row."""
        middle, nudge = (
            self.mean + effects.sum(axis=1, keepdims=True) / 2,
            1e-4 * self.unit if self.link == "identity" else 1e-4,
        )
        nudges = nudge * np.eye(len(self.mean))
        rises = self.scores(middle + nudges) - self.scores(middle - nudges)
        return np.ascontiguousarray(np.nan_to_num(rises / (2 * nudges.sum(axis=1, keepdims=True) + 1e-300)))

    def predict(self, columns: Columns) -> Floats:
        return self.outputs(self.margins(self.place(columns)))

    def reproduces(self, columns: Columns, margins: Floats, outputs: Floats) -> Mask:
        """Whether the runtime's `outputs` are these margins', but for its own rounding."""
        allowed = _SAME_OUTPUT * (self.unit + np.abs(outputs) / 10)
        if len(sloped := np.flatnonzero(self.slopes.any(axis=1))):
            cells = np.nan_to_num(np.array([columns[self.grid.names[at]] for at in sloped], np.float64))
            rounding = _FLOAT32_ROUNDING * np.abs(cells.T) @ np.abs(self.slopes[sloped])
            if self.link in ("identity", "exp"):
                allowed = allowed + rounding * (outputs if self.link == "exp" else 1.0)
            else:  # A probability follows its margin less, the surer it is.
                allowed = allowed + 2 * rounding.max(axis=1, keepdims=True) * outputs * (1 - outputs)
        return np.asarray((np.abs(self.outputs(margins) - outputs) <= allowed).all(axis=1))

    @cached_property
    def _terms(self) -> Floats:
        """At each split, the first leaf of the failing child less that of the passing one, for each background row."""
        is_leaf, numbers = self.nodes["test"] < 0, np.arange(len(self.nodes))
        first = self.values[np.minimum.accumulate(np.where(is_leaf, numbers, len(numbers))[::-1])[::-1]]
        return np.asarray((first[self.nodes["failed"]] - first) / self.rows)


def _in_parts(bins: Bins) -> list[tuple[slice, Any]]:
    parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, bins.shape[1], _ROWS_AT_ONCE))
    return [(part, np.ascontiguousarray(bins[:, part])) for part in parts]
