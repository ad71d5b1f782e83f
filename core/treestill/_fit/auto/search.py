"""The search over trees: grow one greedily, then regrow parts of the best one from other splits."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treestill._base.arrays import Indices
from treestill._base.config import Config
from treestill._fit.auto.leaves import Fitter
from treestill._fit.auto.losses import Loss
from treestill._fit.auto.plans import Plan, Region, best_plans
from treestill._fit.auto.thresholds import retuned_cut
from treestill._fit.growth.grower import Progress, grow
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.screening import estimate_gains
from treestill._fit.growth.search import best_cut
from treestill._fit.growth.terms import LeafFit

_CUTS_PER_REGION = 5
_QUANTILES = 32
# Work is counted, never timed, so that the tree does not depend on the machine. These weights follow measured times.
_FULL_EFFORT = 1e9
_MOST_PASSES = 200
_OVERHEAD_ROWS = 2000


class _Attempt(NamedTuple):
    rank: tuple[int, int]
    key: tuple[object, ...]
    make: Callable[[], None]


class Search:
    """Also the grower's strategy: it answers from the regions that are already fitted wherever it can."""

    def __init__(
        self,
        sample: Sample,
        loss: Loss,
        fitter: Fitter,
        start: LeafFit,
        config: Config,
        effort: float,
        progress: Progress,
    ) -> None:
        """`config` must have all its limits set. `start` is a leaf for all rows to start from."""
        self._sample, self._loss, self._fitter, self._config, self._progress = sample, loss, fitter, config, progress
        self._least = config.min_samples_leaf or 1
        self._regions: dict[bytes, Region] = {}
        self._tried: set[tuple[object, ...]] = set()
        self._first_cut: Cut | None = None
        self._work = 0.0
        self._root = self._region(sample.all_rows, start)
        self._negligible = 1e-9 * loss.constant(sample).sse
        scores = 0 if loss.is_quadratic else len(self._root.fit.intercept)
        row_cost = (sample.x.shape[1] + 15) * (len(self._root.fit.terms) + 8) * (1 + 0.4 * scores)
        self._budget = effort * min(_FULL_EFFORT / row_cost, _MOST_PASSES * len(sample.x))
        self._regrow(self._root, 0, config.max_leaves or 1, None)

    def plans(self) -> list[Plan]:
        return best_plans(self._root, self._config.max_leaves or 1, self._config.max_depth or 0)

    def improve(self, leaves: int, share: float) -> None:
        """Work on the best tree of this size, until this share of the budget is used or nothing is left to try."""
        while self._work < share * self._budget:
            attempts = (entry for entry in self._attempts(self.plans()[:leaves][-1]) if entry.key not in self._tried)
            if (found := min(attempts, key=lambda entry: entry.rank, default=None)) is None:
                return
            self._tried.add(found.key)
            found.make()

    def fit(self, node: Node) -> None:
        node.fit = self._region(node.rows, None).fit

    def propose(self, node: Node) -> Cut | str:
        region = self._region(node.rows, None)
        if self._first_cut and node.parent is None:
            return self._first_cut
        for cut in self._cuts(region):
            if self._split(region, cut):
                break
        if not region.splits:
            return "no_admissible_split"
        left, right = min(region.splits, key=lambda sides: sides[0].fit.sse + sides[1].fit.sse)
        return replace(region.splits[left, right], gain=region.fit.sse - left.fit.sse - right.fit.sse)

    def _attempts(self, tree: Plan) -> Iterator[_Attempt]:
        """Yield each way to change the tree: grow a leaf, move a split, lift one from below, or take another."""
        for plan, depth in tree.walk():
            region = plan.region
            # One leaf to spare lets a part grow past its size, and take a leaf from another part.
            regrow = partial(self._regrow, region, depth, plan.leaves + (depth > 0))
            if plan.sides is None:
                yield _Attempt((0, depth), (region,), partial(regrow, None))
                continue
            yield _Attempt((0, depth), (region, plan.loss), partial(self._retune, plan))
            lifted = [(1, replace(side.cut, gain=0.0)) for side in plan.sides if side.cut]
            for rank, cut in [*lifted, *enumerate(self._cuts(region))]:
                yield _Attempt((rank, depth), (region, plan.leaves, cut), partial(regrow, cut))

    def _regrow(self, region: Region, depth: int, leaves: int, first_cut: Cut | None) -> None:
        if first_cut is None or self._split(region, first_cut):
            self._first_cut = first_cut
            limits = {"max_leaves": leaves, "max_depth": (self._config.max_depth or 0) - depth}
            grow(self._sample, self, self._config.model_copy(update=limits), self._report, region.rows)

    def _report(self, _: float) -> None:
        self._progress(min(self._work / self._budget, 1.0) if self._budget else 0.0)

    def _retune(self, plan: Plan) -> None:
        self._work += len(plan.region.rows) / 4
        if cut := retuned_cut(self._sample, self._loss, plan.to_node(), least_gain=1e-3 * plan.loss):
            self._refit(plan.region, replace(plan, cut=cut))

    def _refit(self, region: Region, plan: Plan) -> None:
        """Make the plan's splits in another region."""
        if plan.cut and plan.sides:
            sides = self._split(region, plan.cut, [side.region.fit for side in plan.sides])
            for side, below in zip(sides or (), plan.sides, strict=False):
                self._refit(side, below)

    def _cuts(self, region: Region) -> list[Cut]:
        if region.cuts is None:
            region.cuts, columns = [], self._sample.split_columns
            if region.fit.sse > self._negligible and columns:
                self._work += len(region.rows) + _OVERHEAD_ROWS
                design = self._fitter.design(self._sample.take(region.rows), region.fit)
                for index in np.argsort(-estimate_gains(design, columns), kind="stable"):
                    if cut := best_cut(design, [columns[index]], self._least, _QUANTILES):
                        region.cuts.append(cut)
                    if len(region.cuts) == _CUTS_PER_REGION:
                        break
                region.cuts.sort(key=lambda cut: -cut.gain)
        return region.cuts

    def _split(self, region: Region, cut: Cut, starts: Sequence[LeafFit] = ()) -> tuple[Region, Region] | None:
        """Fit both sides, unless one is too small."""
        values = self._sample.x[region.rows, cut.column]
        goes_left = cut.goes_left(values)
        left, right = region.rows[goes_left], region.rows[~goes_left]
        if any(
            self._sample.count_real(rows) < self._least or not self._sample.weights[rows].any()
            for rows in (left, right)
        ):
            return None
        one, other = starts or (region.fit, region.fit)
        sides = self._region(left, one), self._region(right, other)
        if sides not in region.splits:
            region.add_split(sides, cut.covering(values, goes_left))
        return sides

    def _region(self, rows: Indices, start: LeafFit | None) -> Region:
        key = hashlib.sha256(rows.tobytes()).digest()
        if key not in self._regions:
            self._work += len(rows) + _OVERHEAD_ROWS
            fit = self._fitter.fit(self._sample.take(rows), start)
            self._regions[key] = Region(rows, self._sample.count_real(rows), fit)
        return self._regions[key]
