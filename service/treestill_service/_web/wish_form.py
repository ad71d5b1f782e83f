"""The part of a what-if's form that asks for counterfactuals: the answer wanted, and what may change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from treestill._explain import CounterfactualRequest
from treestill._inputs import Doubt, read_number
from treestill._tree import FrozenTree
from treestill_service._base.problems import Problem


@dataclass(frozen=True, kw_only=True)
class Wish:
    """`target` is a position among the classes or outputs. A regressor's has a `bound`, which is its `side`."""

    tree: FrozenTree
    target: str
    side: str = "min"
    bound: str = ""
    mutable: Collection[str]

    @property
    def targets(self) -> dict[str, Any]:
        return {str(index): name for index, name in enumerate(self.tree.classes or self.tree.document["outputs"])}

    @property
    def levers(self) -> dict[str, str]:
        return _levers(self.tree)

    def request(self) -> CounterfactualRequest:
        if self.target not in self.targets or self.side not in ("min", "max"):
            raise Problem(422, "invalid_request", "Choose the answer to look for.")
        if not self.mutable:
            raise Problem(422, "invalid_request", "Tick at least one feature that may change.")
        target = self.targets[self.target]
        if not self.tree.classes:
            if isinstance(bound := read_number(self.bound), Doubt):
                raise Problem(422, "invalid_request", f"The output to look for: {bound.words}")
            target = {"output": target, self.side: bound}
        return CounterfactualRequest.parse({"target": target, "mutable": {name: {} for name in self.mutable}})


def first_wish(tree: FrozenTree, answer: Mapping[str, Any], fixed: Collection[str]) -> Wish:
    """Aim at the likeliest other class, and let all change that is not `fixed`."""
    others = [index for index, label in enumerate(tree.classes or ()) if label != answer["label"]]
    target = max(others, key=lambda index: answer["output"][index], default=0)
    return Wish(tree=tree, target=str(target), mutable=[name for name in _levers(tree).values() if name not in fixed])


def posted_wish(tree: FrozenTree, posted: Mapping[str, str]) -> Wish:
    return Wish(
        tree=tree,
        target=posted.get("target", "0"),
        side=posted.get("side", "min"),
        bound=posted.get("bound", ""),
        mutable=[name for key, name in _levers(tree).items() if key in posted],
    )


def _levers(tree: FrozenTree) -> dict[str, str]:
    return {f"free-{index}": one["name"] for index, one in enumerate(tree.features) if not one.get("opaque")}
