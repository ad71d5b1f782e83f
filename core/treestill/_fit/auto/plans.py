"""Every region that a tried tree held, and the best tree of each size that can be put together from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from treestill._base.arrays import Indices
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.terms import LeafFit


@dataclass(eq=False)
class Region:
    rows: Indices
    n_real: int
    fit: LeafFit
    cuts: list[Cut] | None = None  # once searched: the likeliest splits, best first
    splits: dict[tuple["Region", "Region"], Cut] = field(default_factory=dict)  # those whose sides are fitted
    parents: list["Region"] = field(default_factory=list)
    plans: dict[int, list["Plan"]] = field(default_factory=dict)  # by the depth allowed; kept until a split is added

    def add_split(self, sides: tuple["Region", "Region"], cut: Cut) -> None:
        self.splits[sides] = cut
        for side in sides:
            side.parents.append(self)
        outdated = [self]
        while outdated:
            if (region := outdated.pop()).plans:
                region.plans = {}
                outdated += region.parents


@dataclass(frozen=True, eq=False)
class Plan:
    """A tree of regions."""

    region: Region
    loss: float
    leaves: int = 1
    cut: Cut | None = None
    sides: tuple["Plan", "Plan"] | None = None

    def walk(self, depth: int = 0) -> Iterator[tuple["Plan", int]]:
        yield self, depth
        for side in self.sides or ():
            yield from side.walk(depth + 1)

    def to_node(self, parent: Node | None = None) -> Node:
        node = Node(self.region.rows, self.region.n_real, parent, parent.depth + 1 if parent else 0, cut=self.cut)
        node.fit = self.region.fit
        if self.sides:
            node.evidence["gain"] = self.region.fit.sse - sum(side.region.fit.sse for side in self.sides)
            node.children = self.sides[0].to_node(node), self.sides[1].to_node(node)
        return node


def best_plans(region: Region, max_leaves: int, max_depth: int) -> list[Plan]:
    """Return the tree with the least loss for each number of leaves: 1, 2, 3…"""
    if max_depth not in region.plans:
        plans = region.plans[max_depth] = [Plan(region, region.fit.sse)]
        for (left, right), cut in region.splits.items() if max_depth else ():
            others = best_plans(right, max_leaves, max_depth - 1)
            for one in best_plans(left, max_leaves, max_depth - 1):
                for other in others[: max_leaves - one.leaves]:
                    leaves, loss = one.leaves + other.leaves, one.loss + other.loss
                    if leaves > len(plans) or loss < plans[leaves - 1].loss:
                        plans[leaves - 1 : leaves] = [Plan(region, loss, leaves, cut, (one, other))]
    return region.plans[max_depth]
