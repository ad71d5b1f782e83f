"""A diff, as plain dictionaries. docs/fidelity.md gives their meaning."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from treestill._report.shapes import Metrics
from treestill._report.truth_shapes import Accuracy
from treestill._tree.document import Label


class Shift(TypedDict):
    """After minus before. `flipped` is the share of rows whose label changed, and null for regressors."""

    n: int
    mean_shift: list[float]
    mean_absolute_shift: float
    max_shift: float
    flipped: float | None


class Region(Shift):
    """`share_of_change` is this region's part of the summed squared shift."""

    rule: str
    share: float
    share_of_change: float


class ChangedEffect(TypedDict):
    """This feature's part in how the shift varies from row to row."""

    feature: str
    share: float


class BlackBoxChange(Shift):
    """Regions and features come largest change first. `flips` is [class before][class after]."""

    changed: bool
    flips: list[list[int]] | None
    regions: list[Region]
    features: list[ChangedEffect]


class SplitChange(TypedDict):
    feature: str
    change: Literal["kept", "moved", "added", "removed"]
    before: str | None
    after: str | None
    rows_moved: NotRequired[float]  # of a split in both trees: the share of its rows that change sides


class ImportanceChange(TypedDict):
    feature: str
    before: float
    after: float
    change: float


class RelianceChange(ImportanceChange):
    """A feature's share of what each black box relies on, and of each one's decisions that shuffling it flips."""

    flipped_before: float | None
    flipped_after: float | None


class SignChange(TypedDict):
    """A feature that pushed `output` one way and now pushes it the other. For a category, `level` says which."""

    feature: str
    level: str | None
    output: Label
    before: Literal["raises", "lowers"]
    after: Literal["raises", "lowers"]


class TreeChange(TypedDict):
    """`importance_shift` is half the summed absolute change in importance shares, from 0 to 1."""

    changed: bool
    rand_index: float
    adjusted_rand_index: NotRequired[float]
    leaves_before: int
    leaves_after: int
    outputs: Shift | None
    splits: list[SplitChange]
    splits_changed: int
    importances: list[ImportanceChange]
    importance_shift: float
    signs: list[SignChange]
    signs_changed: int


class FidelityChange(TypedDict):
    """Each tree against its own black box, on the same rows."""

    before: Metrics
    after: Metrics


class AccuracyChange(TypedDict):
    """Each version against the true outcome, on the same rows."""

    before: Accuracy
    after: Accuracy


ClassReasons = TypedDict(
    "ClassReasons", {"class": Label, "n": int, "first_changed": float | None, "set_changed": float | None}
)


class ReasonMove(TypedDict):
    """The share of rows whose first reason went from one code or feature to another. Null is no reason."""

    before: str | None
    after: str | None
    share: float


class ReasonsChange(TypedDict):
    """Shares of `n` rows that get another first reason, or another set of reasons, beyond sampling noise.

    `by_class` goes by the later version's decision.
    """

    n: int
    first_changed: float
    set_changed: float
    by_class: list[ClassReasons]
    moves: list[ReasonMove]


class Diff(TypedDict):
    """Two versions on the same `n` rows. `black_box` is null when their outputs cannot be compared."""

    n: int
    summary: list[str]
    black_box: BlackBoxChange | None
    tree: TreeChange
    fidelity: FidelityChange
    reliance: NotRequired[list[RelianceChange]]
    reliance_shift: NotRequired[float]
    accuracy: NotRequired[AccuracyChange | None]
    reasons: NotRequired[ReasonsChange | None]
    warnings: list[str]
    unavailable: dict[str, str]
