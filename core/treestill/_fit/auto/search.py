"""The search over trees: grow one greedily, and if it is nearly exact, regrow its parts from other splits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from treestill._base.config import Config
from treestill._fit.auto.leaves import Fitter
from treestill._fit.auto.plans import Plan, Region, best_plans
from treestill._fit.auto.regions import Regions
from treestill._fit.growth.grower import Progress, grow
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.thresholds import retuned_cut

_FULL_EFFORT = 1e9
_MOST_PASSES = 200
# As a share of the error that one leaf leaves.
_NEARLY_EXACT = 0.02


class _Attempt(NamedTuple):
    """One way to change a tree. The lowest `rank` is made first, and no `key` twice."""

    rank: tuple[int, int]
    key: tuple[object, ...]
    make: Callable[[], None]


@dataclass(frozen=True)
class _Greedy:
    """The grower's strategy. It answers from the regions that are already fitted wherever it can."""

    regions: Regions
    first_cut: Cut | None

    def fit(self, node: Node) -> None:
        node.fit = self.regions.of(node.rows, None).fit

    def propose(self, node: Node) -> Cut | str:
        region = self.regions.of(node.rows, None)
        if self.first_cut and node.parent is None:
            return self.first_cut
        for cut in self.regions.cuts(region):
            if self.regions.split(region, cut):
                break
        if not region.splits:
            return "no_admissible_split"
        left, right = min(region.splits, key=lambda sides: sides[0].fit.sse + sides[1].fit.sse)
        return replace(region.splits[left, right], gain=region.fit.sse - left.fit.sse - right.fit.sse)


class Search:
    """Grows the greedy tree at once. `improve` then adds regions, and `plans` gives the best tree of each size."""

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
        self._sample, self._loss, self._config, self._progress = sample, loss, config, progress
        self._regions = Regions(sample, loss, fitter, config.min_samples_leaf or 1)
        self._root = self._regions.of(sample.all_rows, start)
        self._budget = effort * _full_budget(sample, loss, self._root.fit)
        self._tried: set[tuple[object, ...]] = set()
        self._regrow(self._root, 0, config.max_leaves or 1, None)

    def plans(self) -> list[Plan]:
        return best_plans(self._root, self._config.max_leaves or 1, self._config.max_depth or 0)

    def improve(self, leaves: int) -> None:
        """Work on the best tree of this size, until the budget is used or nothing is left to try.

        That only pays where the black box is itself a tree of this kind, whose regions the greedy tree narrowly missed.
        """
        while self._regions.work < self._budget and self._is_nearly_exact():
            attempts = (entry for entry in self._attempts(self.plans()[:leaves][-1]) if entry.key not in self._tried)
            if (found := min(attempts, key=lambda entry: entry.rank, default=None)) is None:
                return
            self._tried.add(found.key)
            found.make()

    def _is_nearly_exact(self) -> bool:
        return self.plans()[-1].loss <= _NEARLY_EXACT * self._root.fit.sse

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
            for rank, cut in [*lifted, *enumerate(self._regions.cuts(region))]:
                yield _Attempt((rank, depth), (region, plan.leaves, cut), partial(regrow, cut))

    def _regrow(self, region: Region, depth: int, leaves: int, first_cut: Cut | None) -> None:
        if first_cut is None or self._regions.split(region, first_cut):
            limits = {"max_leaves": leaves, "max_depth": (self._config.max_depth or 0) - depth}
            grow(
                self._sample,
                _Greedy(self._regions, first_cut),
                self._config.model_copy(update=limits),
                self._report,
                region.rows,
            )

    def _report(self, _: float) -> None:
        self._progress(min(self._regions.work / self._budget, 1.0) if self._budget else 0.0)

    def _retune(self, plan: Plan) -> None:
        self._regions.work += len(plan.region.rows) / 4
        if cut := retuned_cut(self._sample, self._loss, plan.to_node(), least_gain=1e-3 * plan.loss):
            self._refit(plan.region, replace(plan, cut=cut))

    def _refit(self, region: Region, plan: Plan) -> None:
        """Make the plan's splits in another region."""
        if plan.cut and plan.sides:
            sides = self._regions.split(region, plan.cut, [side.region.fit for side in plan.sides])
            for side, below in zip(sides or (), plan.sides, strict=False):
                self._refit(side, below)


def _full_budget(sample: Sample, loss: Loss, leaf: LeafFit) -> float:
    """Return the rows that a search may go through. The weights in a row's cost follow measured times."""
    scores = 0 if loss.is_quadratic else len(leaf.intercept)
    row_cost = (sample.x.shape[1] + 15) * (len(leaf.terms) + 8) * (1 + 0.4 * scores)
    return min(_FULL_EFFORT / row_cost, _MOST_PASSES * len(sample.x))
