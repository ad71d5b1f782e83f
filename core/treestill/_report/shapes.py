"""The fidelity report. docs/fidelity.md gives its meaning.

A figure that cannot be computed is null, and the `unavailable` beside it gives the reason under the figure's name.
"""

from typing import Any, Literal, NotRequired

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from treestill._attribute.attributed import AttributionReport, ScaleName
from treestill._base.errors import DataError
from treestill._report.section_shapes import (
    BrokenRule,
    ClassMetrics,
    CutoffBand,
    DecisionRate,
    Gap,
    Interaction,
    Outlier,
    ProvedRule,
    ReasonCheck,
    Reliance,
    Replacement,
    SplitMeaning,
    Stability,
)
from treestill._report.truth_shapes import Accuracy
from treestill._tree.document import Label
from treestill._tree.measures import Measures

LEAST_ROWS_TO_JUDGE = 10
GOOD_RECALL = 0.8


class NearCutoff(TypedDict):
    """Rows whose black-box probability is within `margin` of changing the label."""

    margin: float
    n: int
    agreement: float | None


class OutputMetrics(TypedDict):
    """One output of a regressor that has several, in that output's own units."""

    output: Label
    r2: float | None
    rmse: float
    mae: float


class Metrics(TypedDict):
    """The tree against the black box on `n` real rows. `intervals` are 95% intervals, by metric."""

    n: int
    few_rows: bool
    r2: float | None
    rmse: float | None
    nrmse: float | None
    mae: float | None
    p95_error: float | None
    max_error: float | None
    within_tolerance: NotRequired[float | None]  # regressors
    by_output: NotRequired[list[OutputMetrics]]  # several regression outputs
    agreement: NotRequired[float | None]  # classifiers, as are the next three
    macro_f1: NotRequired[float | None]
    confusion: NotRequired[list[list[int]]]  # [the black box's class][the tree's class]
    near_cutoff: NotRequired[NearCutoff]
    by_class: NotRequired[list[ClassMetrics]]  # classifiers on all measured rows, as is the next
    cutoff_band: NotRequired[CutoffBand]
    intervals: NotRequired[dict[str, list[float]]]
    unavailable: dict[str, str]


class LeafReport(TypedDict):
    """`share` is of the fitting rows. The 90% interval of a row in this leaf is its output ± `radius`."""

    leaf: int
    rule: str
    share: float
    train: Metrics
    holdout: Metrics | None
    weak: bool
    weak_reason: str | None
    radius: list[float] | None
    radius_rows: int
    radius_pooled: bool


class Group(TypedDict):
    """A `pooled` group gathers the values that are too rare to name."""

    value: str
    pooled: bool
    metrics: Metrics
    weak: bool
    weak_reason: str | None
    decisions: NotRequired[list[DecisionRate]]  # classifiers
    gap: NotRequired[Gap]  # versions with attributions


class Grouping(TypedDict):
    column: str
    groups: list[Group]


class Challenger(TypedDict):
    """A simpler kind of model, fitted to the black box on `rows` fitting rows and measured as the tree is."""

    name: Literal["cart", "linear", "additive", "interactions"]
    description: str
    rows: int
    leaves: int | None
    terms: int | None
    metrics: Metrics | None
    unavailable: dict[str, str]


class SizePoint(TypedDict):
    leaves: int
    terms: int
    size: NotRequired[int]
    r2: float | None
    chosen: bool


class SizeCurve(TypedDict):
    """`auto` measures its curve on validation rows, which come out of the fitting rows."""

    measured_on: Literal["validation", "holdout", "train"]
    points: list[SizePoint]


class Importance(TypedDict):
    """A feature's mean absolute contribution to the score, and that as a share of all features'."""

    feature: str
    mean_effect: float
    share: float
    split_share: float


class Scatter(TypedDict):
    """A sample of (rows, outputs) outputs, to plot one against the other."""

    black_box: list[list[float]]
    surrogate: list[list[float]]


class Verdict(TypedDict):
    """`reliable` is false for the grades `poor` and `unverified`."""

    grade: Literal["good", "fair", "poor", "unverified"]
    reliable: bool
    summary: str
    findings: list[str]


class FidelityReport(TypedDict):
    """Groups, challengers, importance, accuracy, reasons and scatter use the rows that `measured_on` names."""

    format: Literal[1]
    verdict: Verdict
    measured_on: Literal["holdout", "train"]
    train: Metrics
    holdout: Metrics | None
    tolerance: list[float] | None  # regressors: per output, the largest gap that agrees
    spread: list[float]  # per output, the black box's standard deviation on the fitting rows
    never_negative: NotRequired[list[bool]]  # per output, on the reference rows; its intervals then stop at 0
    size: Measures
    leaves: list[LeafReport]
    groups: list[Grouping]
    stability: Stability | None
    challengers: list[Challenger]
    curve: SizeCurve | None
    importance: list[Importance]
    accuracy: Accuracy | None
    replacement: NotRequired[Replacement]
    splits: NotRequired[list[SplitMeaning]]
    reasons: ReasonCheck | None
    scatter: Scatter
    attributions: NotRequired[AttributionReport | None]  # null with `proxy_rows` 0
    reliance: NotRequired[list[Reliance]]
    interactions: NotRequired[list[Interaction]]
    interactions_scale: NotRequired[ScaleName]
    rules_broken: NotRequired[list[BrokenRule]]
    rules_proved: NotRequired[list[ProvedRule]]
    score_columns: NotRequired[list[str]]  # only with no model file, and then in place of the last five
    unused_columns: NotRequired[list[str]]  # only if there are any: they cannot reach the output, so are no features
    rules_checked: NotRequired[int]  # the config's rules that `rules_broken` speaks for
    copies: NotRequired[int]  # rows of the table that were kept on one side with an earlier row
    outliers: NotRequired[list[Outlier]]
    notes: list[str]
    unavailable: dict[str, str]


class LeafShift(TypedDict):
    """A leaf's share of the fitting rows and of the new rows."""

    leaf: int
    rule: str
    reference_share: float
    share: float
    shift: float
    metrics: Metrics
    weak: bool
    weak_reason: str | None


def only_class(metrics: Metrics) -> int | None:
    """Return the class that the black box gives to every row, if there is one: agreeing on it shows nothing."""
    given = [index for index, counts in enumerate(metrics.get("confusion", ())) if any(counts)]
    return given[0] if len(given) == 1 else None


_REPORT = TypeAdapter(FidelityReport)


def checked_report(document: Any) -> FidelityReport:
    """Return a stored report as it is, members that this release does not know included, if it has a report's shape."""
    try:
        _REPORT.validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the top"
        raise DataError(f"This is not a fidelity report: at {place:.100}: {fault['msg']}.", "invalid_report") from None
    report: FidelityReport = document
    return report
