"""An explanation's body and its replay, and the part of a fidelity report that they draw on, as plain dictionaries."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, cast

from pydantic import Field
from typing_extensions import ReadOnly, TypedDict

from treestill._attribute.attributed import MethodName, ScaleName, Standing
from treestill._attribute.counterfactuals.request import Counterfactual
from treestill._base.arrays import Value
from treestill._tree.document import Label
from treestill._tree.explanation import Answer, TreeExplanation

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
    """`baseline` plus the effects is the black box's output on `scale`.

    `walks` were taken on the model's own trees, and `calls` made to the black box.
    `budget` is the most calls that it could have spent, if it spent any.
    `against` is the class of the background rows, and null if they are all the reference rows.
    """

    scale: ScaleName
    method: NotRequired[MethodName]  # From format 3 on, as is the next.
    walks: NotRequired[int]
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


class LeafTrust(TypedDict):
    leaf: int
    holdout: ReadOnly[Mapping[str, object] | None]
    weak: bool
    weak_reason: str | None
    radius: list[float] | None


class FeatureTrust(TypedDict):
    feature: str
    n: int
    confirmed: float
    doubtful: bool


class _Reasons(TypedDict):
    by_feature: ReadOnly[Sequence[FeatureTrust]]


class _Verdict(TypedDict):
    grade: ReadOnly[str]


class _Fitting(TypedDict):
    confusion: NotRequired[list[list[int]]]


class Trust(TypedDict):
    train: ReadOnly[_Fitting]
    spread: list[float]
    never_negative: NotRequired[list[bool]]
    score_columns: NotRequired[list[str]]
    tolerance: list[float] | None
    leaves: ReadOnly[Sequence[LeafTrust]]
    reasons: ReadOnly[_Reasons | None]
    verdict: ReadOnly[_Verdict]


def doubt_of(trial: FeatureTrust) -> str:
    return (
        f"The reason that names '{trial['feature']}' may be the tree's and not the black box's: where it was the "
        f"leading reason, the black box bore it out on {round(trial['confirmed'] * trial['n'])} of {trial['n']} rows."
    )


def leaf_fidelity(leaf: LeafTrust) -> LeafFidelity | None:
    if leaf["holdout"] is None:
        return None
    figures = {name: value for name, value in leaf["holdout"].items() if name in LeafFidelity.__annotations__}
    return cast(LeafFidelity, figures | {"weak": leaf["weak"]})
