"""Grows a tree of separate leaves greedily, and gives its best pruning of each size."""

from dataclasses import dataclass, replace

from treestill._base.config import Config
from treestill._fit.auto.plans import Plan, best_plans
from treestill._fit.auto.regions import Regions
from treestill._fit.growth.grower import Progress, grow
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit

_CUTS_FITTED = 2


def greedy_plans(sample: Sample, regions: Regions, start: LeafFit, config: Config, progress: Progress) -> list[Plan]:
    """`config` must have all its limits set. `start` is a leaf for all rows to start from."""
    root = regions.of(sample.all_rows, start)
    grow(sample, _Greedy(regions), config, progress)
    return best_plans(root, config.max_leaves or 1, config.max_depth or 0)


@dataclass(frozen=True)
class _Greedy:
    """The grower's strategy: fit both sides of the likeliest cuts, and take the best."""

    regions: Regions

    def fit(self, node: Node) -> None:
        node.fit = self.regions.of(node.rows, None).fit

    def propose(self, node: Node) -> Cut | str:
        region = self.regions.of(node.rows, None)
        for cut in self.regions.cuts(region):
            if len(region.splits) < _CUTS_FITTED:
                self.regions.split(region, cut)
        if not region.splits:
            return "no_admissible_split"
        left, right = min(region.splits, key=lambda sides: sides[0].fit.sse + sides[1].fit.sse)
        return replace(region.splits[left, right], gain=region.fit.sse - left.fit.sse - right.fit.sse)
