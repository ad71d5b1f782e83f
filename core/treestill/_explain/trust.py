"""The part of a version's fidelity report that an explanation draws on. Every report fits these shapes."""

from collections.abc import Mapping, Sequence

from typing_extensions import ReadOnly, TypedDict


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
    tolerance: list[float] | None
    leaves: ReadOnly[Sequence[LeafTrust]]
    reasons: ReadOnly[_Reasons | None]
    verdict: ReadOnly[_Verdict]
