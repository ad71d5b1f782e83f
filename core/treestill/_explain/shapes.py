"""An explanation's body and its replay, as plain dictionaries."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from treestill._base.arrays import Value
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


Standing = Literal["low", "typical", "high"]


class Effect(TypedDict):
    """A feature's Shapley value and its standard error, per output.

    A group lists its `columns`. A number has the background's `median`, and its own `standing` against that.
    """

    feature: str
    value: Value
    effect: list[float]
    error: list[float]
    columns: NotRequired[list[str]]
    median: NotRequired[float]
    standing: NotRequired[Standing]


class Attributions(TypedDict):
    """`baseline` plus the effects is the black box's output on `scale`. With 0 `calls`, the proxy answered alone.

    `budget` is the most calls that it could have spent, if it spent any.
    `against` is the class of the background rows, and null if they are all the reference rows.
    """

    scale: Literal["output", "log_odds"]
    against: Label | None
    calls: int
    budget: int
    baseline: list[float]
    effects: list[Effect]


class ReasonCode(TypedDict):
    """`direction` is what it does to the output that the reasons are about. If not `certain`, its rank is open."""

    rank: int
    code: str
    text: str
    columns: list[str]
    effect: float
    error: float
    direction: Literal["raises", "lowers"]
    certain: bool


ReviewCause = Literal[
    "unanswered",
    "unfamiliar",
    "unmixable",
    "unaccounted",
    "production_differs",
    "tree_disagrees",
    "withheld",
    "no_reason",
]
Change = TypedDict("Change", {"feature": str, "from": Value, "to": Value})


class Counterfactual(TypedDict):
    """Changes to the row, and what the black box answered to the changed row."""

    changes: list[Change]
    black_box: Answer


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
    # From format 2 on. `attributions` is null for a version that has no proxy, or a row that the model cannot take.
    attributions: NotRequired[Attributions | None]
    reason_codes: NotRequired[list[ReasonCode]]
    reason_codes_sha256: NotRequired[str | None]
    needs_review: NotRequired[bool]
    review_causes: NotRequired[list[ReviewCause]]  # From format 3 on.
    counterfactuals: NotRequired[list[Counterfactual] | None]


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
