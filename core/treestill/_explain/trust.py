"""The part of a version's fidelity report that an explanation draws on. Every report fits these shapes."""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, cast

from typing_extensions import ReadOnly, TypedDict

from treestill._explain.shapes import LeafFidelity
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
