"""The parts of a fidelity report that stand by themselves. What is not required is absent from earlier reports."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from treestill._tree.document import Label

# The tree against the black box for one class, which the black box gives to `n` rows.
ClassMetrics = TypedDict(
    "ClassMetrics",
    {
        "class": Label,
        "n": int,
        "recall": float | None,
        "precision": float | None,
        "intervals": dict[str, list[float]],
        "unavailable": dict[str, str],
    },
)

# How often the black box gives a group one class, and that over the rate of the group that gets it most often.
DecisionRate = TypedDict(
    "DecisionRate",
    {
        "class": Label,
        "rate": float,
        "ratio": float | None,
        "intervals": dict[str, list[float]],
        "unavailable": dict[str, str],
    },
)


class CutoffBand(TypedDict):
    """Rows whose label would change if the black box's odds moved by the factor `odds`."""

    odds: float
    low: NotRequired[float]  # binary models, as is `high`: the band as probabilities
    high: NotRequired[float]
    n: int
    agreement: float | None
    interval: NotRequired[list[float]]
    unavailable: dict[str, str]


class Outlier(TypedDict):
    """A row whose `value` lies far from all others. Without a `column`, that value is the black box's output."""

    table: str
    row: int
    column: str | None
    value: float


class EffectCurve(TypedDict):
    """Each model's (values, outputs) mean output, when every row is given each of these values."""

    values: list[float] | list[str]
    black_box: list[list[float]]
    surrogate: list[list[float]]


class Reliance(TypedDict):
    """`share` is of the mean absolute attribution. `flipped` is of the decisions, when the feature is shuffled."""

    feature: str
    share: float
    flipped: float | None
    in_tree: bool
    curve: EffectCurve | None
    unavailable: dict[str, str]


class Interaction(TypedDict):
    """The share of the black box's variance that needs both features at once, and how much of it is `in_tree`."""

    features: list[str]
    strength: float
    in_tree: NotRequired[float]
    summary: NotRequired[str]


class Example(TypedDict):
    """A row of the reference table, and the black box's outputs on it with each of two values of the feature."""

    row: int
    values: NotRequired[list[float | str | None]]  # absent where they may name a person
    outputs: list[list[float]]


class BrokenRule(TypedDict):
    """`share` is of the rows that were tried."""

    feature: str
    rule: Literal["prohibited", "expected_directions"]
    detail: str
    share: float
    example: Example


class ProvedRule(TypedDict):
    """A rule that the model's graph keeps for every possible row."""

    feature: str
    rule: Literal["prohibited", "expected_directions"]
    detail: str


class SplitCurves(TypedDict):
    """The black box's (sides, values) typical output, when a split's rows are put on each side and given each value."""

    feature: str
    output: int
    values: list[float] | list[str]
    sides: list[str]
    black_box: list[list[float]]


class SplitMeaning(TypedDict):
    """`strength` is the share of what the split changes that the black box confirms. `recurs` is a share of refits."""

    node: int
    summary: str
    strength: float | None
    recurs: float | None
    curves: SplitCurves | None
    unavailable: dict[str, str]


class GapFeature(TypedDict):
    """`effect` is a difference of mean attributions. `share` is of all of those, and negative if it narrows the gap."""

    feature: str
    effect: float
    share: float


# A group's rate of one class, or its mean output, less that of the other rows. A gap within chance has no `features`.
Gap = TypedDict("Gap", {"class": NotRequired[Label], "difference": float, "features": list[GapFeature]})


class Replacement(TypedDict):
    """With the tree in the black box's place: the shares of rows that move by over 5, 10 and 25% of the `unit`."""

    unit: Literal["output", "probability", "spread"]
    median_move: float
    moved_over_5: float
    moved_over_10: float
    moved_over_25: float
    flipped: float | None
    unavailable: dict[str, str]


class SplitRecurrence(TypedDict):
    """The share of refits with about this split, and the share that split on its feature at all."""

    node: int
    feature: str
    condition: str
    recurrence: float
    feature_recurrence: float


class Stability(TypedDict):
    """`runs` refits of `rows` rows each. Rand indices are means over pairs of refits."""

    runs: int
    rows: int
    rand_index: float | None
    pairs: int
    rand_index_equal_leaves: float | None
    equal_leaf_pairs: int
    rand_index_to_tree: float
    adjusted_rand_index: NotRequired[float | None]
    adjusted_rand_index_to_tree: NotRequired[float]
    min_leaves: int
    max_leaves: int
    splits: list[SplitRecurrence]
    unavailable: dict[str, str]


class Trial(TypedDict):
    """How often the black box moved the way the explanation says, how often the other way, and how far on average."""

    confirmed: float
    contradicted: float
    mean_move: float


class FeatureTrial(Trial):
    """The `n` rows whose leading reason was this feature. Explanations that name a `doubtful` one warn of it."""

    feature: str
    n: int
    doubtful: bool


class ReasonCheck(TypedDict):
    """On `n` rows, a feature was replaced by `draws` reference values: the leading reason's, then a random one."""

    n: int
    draws: int
    leading: Trial
    random: Trial
    by_feature: list[FeatureTrial]
