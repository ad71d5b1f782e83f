"""An explanation's body and its replay, as plain dictionaries."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from treestill._tree.document import Label
from treestill._tree.explanation import Answer, TreeExplanation


class LeafFidelity(TypedDict):
    """The leaf against the black box, on the `n` held-out rows that fell in it."""

    n: int
    few_rows: bool
    r2: float | None
    rmse: float | None
    mae: float | None
    agreement: NotRequired[float | None]
    within_tolerance: NotRequired[float | None]
    weak: bool


class Production(Answer):
    """The score that production gave. `matches` says if the model file gives the same; null if it was not run."""

    matches: bool | None


class ExplanationBody(TreeExplanation):
    """`reasons_for` is the class or direction that `reasons` argue for, and `reason_features` their features."""

    format: NotRequired[Annotated[int, Field(description="It says by which rules to replay it. Absent means 1.")]]
    black_box: Answer | None
    agrees: bool | None
    interval: list[list[float]] | None
    leaf_fidelity: LeafFidelity | None
    reasons: list[str]
    reasons_for: Label | None
    reason_features: list[str]
    production: Production | None


class Mismatch(TypedDict):
    field: str
    stored: Any
    recomputed: Any


class Replay(TypedDict):
    """`checked` names the fields that were recomputed."""

    match: bool
    checked: list[str]
    mismatches: list[Mismatch]
    note: str
