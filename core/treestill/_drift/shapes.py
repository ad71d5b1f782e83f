"""Drift and an evaluation, as plain dictionaries."""

from typing import NotRequired

from typing_extensions import TypedDict

from treestill._report.section_shapes import Replacement
from treestill._report.shapes import Grouping, LeafShift, Metrics, Verdict
from treestill._report.truth_shapes import Accuracy
from treestill._tree.document import Label


class DriftBin(TypedDict):
    """One bin's share of the reference rows, and of the new rows."""

    name: str
    reference: float
    share: float


class DriftRate(TypedDict):
    """A share of `n` new rows, beside the reference's. Either is null where it has no rows."""

    n: int
    reference: float | None
    share: float | None
    drifted: bool


class DistributionDrift(TypedDict):
    """`n` new rows against the reference. `p_value` is this test's own, before allowing for the number of tests."""

    n: int
    psi: float
    p_value: float
    drifted: bool
    bins: list[DriftBin]


class FeatureDrift(DistributionDrift):
    """`reliance` is the feature's share of what the black box relies on, and `impact` is that times `psi`."""

    feature: str
    reliance: float
    impact: float
    missing: DriftRate
    unseen: DriftRate


class OutputDrift(DistributionDrift):
    """Of several outputs, the one that has drifted most."""

    output: Label


class Drift(TypedDict):
    """New rows against the reference rows. What no row shows is null, and `unavailable` says why."""

    n: int
    reference_n: int
    drifted: bool
    summary: str
    features_drifted: int
    features: list[FeatureDrift]
    output: OutputDrift | None
    decisions: DistributionDrift | None
    reasons: DistributionDrift | None
    agreement: DriftRate | None
    warnings: list[str]
    unavailable: dict[str, str]


class DriftPeriod(TypedDict):
    """One period by itself. `psi` has the leading features, and `drifted_features` those of them that had drifted."""

    start: str
    n: int
    psi: dict[str, float]
    drifted_features: list[str]
    output_psi: float | None
    output_drifted: bool
    agreement: float | None
    decisions: NotRequired[dict[str, float]]


class Evaluation(TypedDict):
    """A frozen version on new rows. `leaf_shift` is the share of rows that would have to change leaf to match."""

    verdict: Verdict
    metrics: Metrics
    interval_coverage: float | None
    leaf_shift: float
    leaf_psi: float
    leaves: list[LeafShift]
    groups: list[Grouping]
    accuracy: Accuracy | None
    replacement: NotRequired[Replacement]
    drift: NotRequired[Drift | None]  # absent from evaluations that were stored before it was measured
    warnings: list[str]
    unavailable: dict[str, str]
