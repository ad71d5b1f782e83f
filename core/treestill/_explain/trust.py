"""The part of a version's fidelity report that an explanation draws on. Every report fits these shapes."""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired

from typing_extensions import ReadOnly, TypedDict

from treestill._tree.document import Label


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


class Trust(TypedDict):
    spread: list[float]
    never_negative: NotRequired[list[bool]]
    score_columns: NotRequired[list[str]]
    tolerance: list[float] | None
    leaves: ReadOnly[Sequence[LeafTrust]]
    reasons: ReadOnly[_Reasons | None]
    verdict: ReadOnly[_Verdict]


class AttributionReport(TypedDict):
    """An error is the summed squared error of the effects over their summed squares, measured on `measured_rows`."""

    scale: Literal["output", "log_odds"]
    against: Label | None
    background_rows: int
    calls: int
    error: float
    error_without_calls: float
    measured_rows: int
    proxy_rows: int
    groups: dict[str, list[str]]
