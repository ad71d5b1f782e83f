"""The shape of a tree, as plain dictionaries. docs/tree-format.md gives its meaning."""

from typing import Annotated, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

KNOTTED_BASES = ("above", "below", "step")
# The threshold of a split that only parts missing values from numbers.
ALL_NUMBERS = 1e308

TaskKind = Literal["regression", "multi_output", "binary", "multiclass"]
Link = Literal["identity", "logistic", "softmax", "probability", "log"]
Side = Literal["left", "right"]
Basis = Literal["linear", "square", "above", "below", "step", "in", "missing"]
Label = str | int
Interval = Annotated[list[float], Field(min_length=2, max_length=2)]
RowCount = Annotated[int, Field(ge=0)]

# Unknown fields are kept, so that a tree's hash survives loading and saving.
_checked = with_config(ConfigDict(strict=True, extra="allow", allow_inf_nan=False))


def format_for(link: Link) -> Literal[1, 2]:
    """A reader of format 1 does not know the log link, and must refuse such a tree rather than misread it."""
    return 2 if link == "log" else 1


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
    """One function of one feature, with a coefficient per score.

    `node` is the leaf or a node above it. Every leaf below that node has this term, with the same bounds and fill.
    """

    feature: str
    basis: Basis
    knot: NotRequired[float]
    levels: NotRequired[list[str]]
    coef: list[float]
    mean: float
    node: NotRequired[int]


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
    """A tree. Its format is 1, or 2 if its link is `log`."""

    format: Literal[1, 2]
    algorithm: str
    task: TaskKind
    classes: list[str] | list[int] | None
    link: Link
    outputs: list[Label]
    cutoff: NotRequired[float | None]
    features: list[Feature]
    nodes: list[Node]
