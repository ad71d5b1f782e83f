"""What a request for counterfactuals asks, and the shape of an offer."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator
from typing_extensions import TypedDict

from treestill._base.arrays import Floats, Mask, Value, np
from treestill._base.errors import DataError
from treestill._base.sent_document import SentDocument
from treestill._base.wording import listed, quoted
from treestill._tree.document import Label
from treestill._tree.explanation import Answer
from treestill._tree.frozen import FrozenTree

Change = TypedDict("Change", {"feature": str, "from": Value, "to": Value})


class Counterfactual(TypedDict):
    """Changes to the row, and what the black box answered to the changed row."""

    changes: list[Change]
    black_box: Answer


class _Bounds(SentDocument):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    min: float | None = None
    max: float | None = None

    @property
    def ends(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="after")
    def _require_order(self) -> Self:
        if self.ends[0] > self.ends[1]:
            raise ValueError("min is above max")
        return self


class TargetRange(_Bounds):
    """Bounds on an output. Of two classes it is the second's probability, unless `output` names another."""

    output: Label | None = None


class Freedom(_Bounds):
    """How a column may change. A number stays within the reference range too, and a category among its levels."""

    direction: Literal["up", "down"] | None = None
    levels: Annotated[list[str | bool | int | float], Field(max_length=1000)] | None = None


class CounterfactualRequest(SentDocument):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    target: Label | TargetRange = Field(description="A class, or bounds on an output.", examples=["approved"])
    mutable: dict[str, Freedom] = Field(
        min_length=1, description="The columns or groups that may change.", examples=[{"income": {"direction": "up"}}]
    )
    count: int = Field(default=3, ge=1, le=10, description="The most to give. Each changes other features.")

    @field_validator("target", mode="before")
    @classmethod
    def _refuse_other_targets(cls, target: Any) -> Any:
        if isinstance(target, bool | float | list):
            raise ValueError('Give a class as the model names it, or bounds such as {"min": 0.5}')
        return target

    def without(self, columns: Collection[str]) -> Self:
        mutable = {name: freedom for name, freedom in self.mutable.items() if name not in columns}
        return self.model_copy(update={"mutable": mutable})

    @classmethod
    def parse(cls, document: Any) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            fault = error.errors()[-1]
            place = ".".join(map(str, ("counterfactuals", *fault["loc"])))
            raise refusal(f"{place:.150}: {fault['msg'].removeprefix('Value error, ')}.") from None


@dataclass(frozen=True)
class Goal:
    """The class at `index`, or with `ends` the bounds on that output."""

    tree: FrozenTree
    index: int
    ends: tuple[float, float] | None

    @classmethod
    def of(cls, tree: FrozenTree, target: Label | TargetRange) -> Self:
        names: Sequence[Label] = tree.classes or tree.document["outputs"]
        if not isinstance(target, TargetRange):
            if tree.classes is None:
                raise refusal('A regressor\'s counterfactuals need bounds as their target, such as {"min": 100}.')
            return cls(tree, _position(target, names, "class"), None)
        if target.min is None and target.max is None:
            raise refusal("The counterfactuals' target needs a min, a max or both.")
        if target.output is not None:
            return cls(tree, _position(target.output, names, "output"), target.ends)
        if tree.task not in ("regression", "binary"):
            raise refusal(f"The counterfactuals' target needs an 'output': one of {listed(names)}.")
        return cls(tree, len(names) - 1, target.ends)

    def is_met(self, outputs: Floats) -> Mask:
        reached = self.tree.class_indices(outputs) == self.index if self.ends is None else self.margin(outputs) >= 0
        return reached & np.isfinite(outputs).all(axis=1)

    def margin(self, outputs: Floats) -> Floats:
        """Return how far each of (rows, outputs) outputs is inside the goal, which is negative outside it."""
        own = outputs[:, self.index]
        if self.ends is not None:
            margin = np.minimum(own - self.ends[0], self.ends[1] - own)
        elif self.tree.cutoff is not None:
            margin = (outputs[:, 1] - self.tree.cutoff) * (1 if self.index else -1)
        else:
            margin = own - np.delete(outputs, self.index, axis=1).max(axis=1, initial=0.0)
        return np.where(np.isnan(margin), -np.inf, margin)


def refusal(detail: str) -> DataError:
    return DataError(detail, "invalid_request")


def _position(name: Label, names: Sequence[Label], kind: str) -> int:
    if str(name) not in (spelled := [*map(str, names)]):
        raise refusal(f"The counterfactuals' target: there is no {kind} {quoted(name)}. Choose one of {listed(names)}.")
    return spelled.index(str(name))
