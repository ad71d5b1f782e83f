"""The part of a report that is measured against the true outcome. What is not required is absent from earlier ones."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

Deviance = Literal["poisson", "log_loss", "squared"]


class Decile(TypedDict):
    """A tenth of the rows by the black box's output: its mean there, and the outcome's with a 95% interval."""

    decile: int
    n: int
    predicted: float
    observed: float
    interval: NotRequired[list[float]]


class Scores(TypedDict, total=False):
    """One model against the true outcome: the first three for regressors, and the next five for classifiers."""

    r2: float | None
    rmse: float
    mae: float
    accuracy: float
    macro_f1: float
    brier: float
    auc: float | None
    ks: float | None  # binary models
    deviance_explained: float | None
    actual_over_expected: float | None
    intervals: dict[str, list[float]]


class Balance(TypedDict):
    """The mean outcome of `n` rows, and the black box's mean output on them."""

    n: int
    actual: float
    expected: float
    actual_over_expected: float | None
    intervals: dict[str, list[float]]
    unavailable: dict[str, str]


class GroupBalance(Balance):
    """The black box is `wrong` here if chance does not explain the gap, given how many groups there are."""

    value: str
    wrong: bool


class GroupBalances(TypedDict):
    column: str
    groups: list[GroupBalance]


class WeakSegment(Balance):
    """`share` is of all the rows measured. The other figures are from those that had no part in choosing it."""

    conditions: list[str]
    share: float


class Accuracy(TypedDict):
    target: str
    weight: NotRequired[str]
    exposure: NotRequired[str]
    n: int
    findings: NotRequired[list[str]]  # where the black box is wrong, in words
    deviance: NotRequired[Deviance]
    black_box: Scores
    surrogate: Scores
    calibration: NotRequired[list[Decile]]  # models with one output or two classes
    groups: NotRequired[list[GroupBalances]]
    weak_segments: NotRequired[list[WeakSegment] | None]
    assumed: NotRequired[str]  # how a target in other codes than the classes was read
    unavailable: dict[str, str]
