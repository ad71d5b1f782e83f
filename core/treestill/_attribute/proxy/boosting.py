"""Fits a proxy to labelled rows, and works out its Shapley tables."""

from collections.abc import Callable, Sequence

import numpy as np

from treestill._attribute.proxy.bins import BINS, Binned, ColumnBins
from treestill._attribute.proxy.kernels import best_test, set_bit, shapley_table, take_step
from treestill._attribute.proxy.model import Proxy
from treestill._base.arrays import Floats, Mask
from treestill._tables.groups import group_of_each
from treestill._tables.schema import FeatureGroup

_LEVELS = 7  # At most 8, since a leaf's number is one byte.
_RATE = 0.25
_ROWS_PER_SEARCH = 12_000
_COLUMNS_PER_SEARCH = 10
_ROWS_PER_TREE = 220
_POLISHES = 2
_RIDGE = 10.0
_MOST_TREES_TIMES_SCORES = 2400
_UNEXPLAINED_ENOUGH = 1e-4
_CURVE_SWEEPS = 4
_PROMISE_OF_A_CHOICE = 0.3
_POLISHING_RATE = 0.7
_LARGEST_COUNT = 2**26


class Booster:
    """`usable` marks the columns that the black box responds to."""

    def __init__(self, bins: list[ColumnBins], binned: Binned, scores: Floats, usable: Mask, seed: int) -> None:
        self._bins, self._binned, self._usable = bins, binned, np.flatnonzero(usable)
        self._random = np.random.default_rng([seed, *b"proxy"])
        self._centre, self._scale = scores.mean(axis=0), np.where(scores.std(axis=0) > 0, scores.std(axis=0), 1.0)
        self._residuals = np.ascontiguousarray(((scores - self._centre) / self._scale).T, dtype=np.float32)
        self._curves = np.zeros((len(bins), BINS, scores.shape[1]))
        self._tests: list[list[tuple[int, int, int]]] = []
        self._leaves: list[Floats] = []
        self._promise = np.ones(len(bins))
        self._cells = np.empty((scores.shape[1] + 1) * BINS << _LEVELS - 1, dtype=np.float32)

    def fit(self, progress: Callable[[float], None]) -> None:
        scores, rows = self._residuals.shape
        for _ in range(_CURVE_SWEEPS):
            self._refit_curves()
        most = min(rows // _ROWS_PER_TREE, _MOST_TREES_TIMES_SCORES // scores) if len(self._usable) > 1 else 0
        for count in range(most):
            if count % 16 == 0:
                progress(count / most)
                self._refit_curves()
                if np.square(self._residuals).mean() < _UNEXPLAINED_ENOUGH:
                    break
            self._tests.append(self._choose_tests())
            self._leaves.append(np.zeros((1 << _LEVELS, scores)))
            self._refit_tree(count, _RATE)
        for _ in range(_POLISHES):
            for index in self._random.permutation(len(self._tests)):
                self._refit_tree(index, _POLISHING_RATE)
            self._refit_curves()

    def freeze(self, groups: list[FeatureGroup], background: Binned) -> Proxy:
        """Centre every part on the (columns, rows) background, and tabulate the Shapley values against it."""
        group_of, mean = group_of_each(groups, [column.name for column in self._bins]), np.zeros(len(self._scale))
        for curve, bins in zip(self._curves, background, strict=True):
            mean += _centre(curve, bins)[0]
        slots, shares = [], []
        for tree, (tests, leaves) in enumerate(zip(self._tests, self._leaves, strict=True)):
            own_mean, reached = _centre(leaves, _route(background, tests))
            mean += own_mean
            asked = group_of[[column for column, _, _ in tests]]
            players = np.unique(asked)
            bits = ((asked == players[:, None]) << np.arange(_LEVELS)).sum(axis=1).astype(np.uint8)
            slots += [(group, tree) for group in players]
            shares += list(np.stack([shapley_table(values.copy(), reached, bits) for values in leaves.T], axis=-1))
        shape = (-1, 1 << _LEVELS, len(mean))
        order = np.argsort([group for group, _ in slots], kind="stable")
        tables = {
            "curves": self._curves,
            "leaves": np.reshape(self._leaves, shape),
            "shares": np.reshape(shares, shape)[order],
        }
        step = max(np.abs(table).max(initial=1e-30) for table in tables.values()) / _LARGEST_COUNT
        return Proxy(
            bins=self._bins,
            groups=groups,
            unit=step * self._scale,
            mean=self._centre + self._scale * mean,
            tests=np.array(self._tests, dtype=np.int64).reshape(-1, _LEVELS, 3).T.copy(),
            slots=np.array(slots, dtype=np.int64).reshape(-1, 2)[order].T.copy(),
            **{name: np.rint(table / step).astype(np.int32) for name, table in tables.items()},
        )

    def _refit_curves(self) -> None:
        for column in self._usable:
            take_step(self._binned[column], self._curves[column], self._residuals, 1.0, 1.0)

    def _refit_tree(self, index: int, rate: float) -> None:
        take_step(_route(self._binned, self._tests[index]), self._leaves[index], self._residuals, rate, _RIDGE)

    def _choose_tests(self) -> list[tuple[int, int, int]]:
        """Each level searches one run of the rows, and a few columns: more often those that have gained before."""
        rows = self._residuals.shape[1]
        leaves = np.zeros(min(rows, _ROWS_PER_SEARCH), dtype=np.uint8)
        start, tests = int(self._random.integers(rows - len(leaves) + 1)), []
        self._promise = 0.98 * self._promise + 0.02
        for level in range(_LEVELS):
            lots = self._random.exponential(size=len(self._usable)) / self._promise[self._usable]
            found = {
                column: best_test(
                    self._binned[column],
                    self._bins[column].count,
                    self._bins[column].edges is None,
                    leaves,
                    1 << level,
                    self._residuals,
                    start,
                    self._cells,
                )
                for column in self._usable[np.argsort(lots)[:_COLUMNS_PER_SEARCH]].tolist()
            }
            column = max(found, key=found.__getitem__)
            tests.append((column, *found[column][1:]))
            set_bit(leaves, level, self._binned[column, start:], *found[column][1:])
            self._promise[column] += _PROMISE_OF_A_CHOICE
        return tests


def _route(binned: Binned, tests: Sequence[tuple[int, int, int]]) -> Binned:
    leaves = np.zeros(binned.shape[1], dtype=np.uint8)
    for level, (column, first, last) in enumerate(tests):
        set_bit(leaves, level, binned[column], first, last)
    return leaves


def _centre(values: Floats, cells: Binned) -> tuple[Floats, Floats]:
    """Take the rows' mean off (cells, scores) values. Returns that mean, and each cell's share of the rows."""
    shares = np.bincount(cells, minlength=len(values)) / len(cells)
    mean = shares @ values
    values -= mean
    return mean, shares
