"""The shape of tree format 1, as plain dictionaries. docs/tree-format.md gives its meaning."""

from typing import Annotated, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

FORMAT: Literal[1] = 1
KNOTTED_BASES = ("above", "below", "step")
# The threshold of a split that only parts missing values from numbers.
ALL_NUMBERS = 1e308

TaskKind = Literal["regression", "multi_output", "binary", "multiclass"]
Link = Literal["identity", "logistic", "softmax", "probability"]
Side = Literal["left", "right"]
Basis = Literal["linear", "square", "above", "below", "step", "in", "missing"]
Label = str | int
Interval = Annotated[list[float], Field(min_length=2, max_length=2)]
RowCount = Annotated[int, Field(ge=0)]

# Unknown fields are kept, so that a tree's hash survives loading and saving.
_checked = with_config(ConfigDict(strict=True, extra="allow", allow_inf_nan=False))


@_checked
class Feature(TypedDict):
    """A column that the model consumes. An `opaque` one holds free text or identifiers, which no tree follows."""

    name: str
    kind: Literal["numeric", "categorical"]
    levels: NotRequired[list[str]]
    range: NotRequired[Interval]
    typical: NotRequired[float | str]
    has_missing: NotRequired[bool]
    opaque: NotRequired[bool]


@_checked
class Split(TypedDict):
    """Numeric: `x <= threshold` goes left. Categorical: a level in neither list goes to `unseen`."""

    feature: str
    missing: Side
    threshold: NotRequired[float]
    left_levels: NotRequired[list[str]]
    right_levels: NotRequired[list[str]]
    unseen: NotRequired[Side]


@_checked
class Term(TypedDict):
    """One function of one feature, with a coefficient per score."""

    feature: str
    basis: Basis
    knot: NotRequired[float]
    levels: NotRequired[list[str]]
    coef: list[float]
    mean: float


@_checked
class StumpSide(TypedDict):
    n: RowCount
    output: list[float]


@_checked
class Stump(TypedDict):
    """One of the splits that an additive leaf averages. The leaf's terms are the same function."""

    split: Split
    left: StumpSide
    right: StumpSide


@_checked
class Leaf(TypedDict):
    intercept: list[float]
    terms: list[Term]
    bounds: NotRequired[dict[str, Interval]]
    fill: NotRequired[dict[str, float]]
    df: NotRequired[float]
    stumps: NotRequired[list[Stump]]


@_checked
class FeatureTest(TypedDict):
    """One feature's test in a node. `log_p_value` keeps what `p_value` loses to underflow."""

    feature: str
    statistic: float
    p_value: NotRequired[float]
    log_p_value: NotRequired[float]


@_checked
class Evidence(TypedDict, total=False):
    """Why a node was split, or why it was not. P-values are adjusted for the number of features tested."""

    gain: float
    test: str
    statistic: float
    p_value: float
    log_p_value: float
    tests: list[FeatureTest]
    pair: list[str]
    bootstrap_factor: float
    stop: str


@_checked
class Node(TypedDict):
    """Either `split`, `left` and `right`, or `leaf`."""

    id: int
    n: RowCount
    mean_score: list[float]
    mean_output: NotRequired[list[float]]
    split: NotRequired[Split]
    left: NotRequired[int]
    right: NotRequired[int]
    leaf: NotRequired[Leaf]
    evidence: NotRequired[Evidence]


@_checked
class TreeDocument(TypedDict):
    """A tree in format 1."""

    format: Literal[1]
    algorithm: str
    task: TaskKind
    classes: list[str] | list[int] | None
    link: Link
    outputs: list[Label]
    cutoff: NotRequired[float | None]
    features: list[Feature]
    nodes: list[Node]
