"""An explanation's body, a replay, a bundle and a gate's result, as plain dictionaries."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from treestill._tree.document import Label
from treestill._tree.explanation import Answer, TreeExplanation


class LeafFidelity(TypedDict):
    """The leaf against the black box, on the `n` held-out rows that fell in it."""

    n: int
    few_rows: bool
    r2: float | None
    rmse: float | None
    mae: float | None
    agreement: NotRequired[float | None]
    within_tolerance: NotRequired[float | None]
    weak: bool


class Production(Answer):
    """The score that production gave. `matches` says if the model file gives the same; null if it was not run."""

    matches: bool | None


class ExplanationBody(TreeExplanation):
    """`reasons_for` is the class or direction that `reasons` argue for, and `reason_features` their features."""

    black_box: Answer | None
    agrees: bool | None
    interval: list[list[float]] | None
    leaf_fidelity: LeafFidelity | None
    reasons: list[str]
    reasons_for: Label | None
    reason_features: list[str]
    production: Production | None


class Mismatch(TypedDict):
    field: str
    stored: Any
    recomputed: Any


class Replay(TypedDict):
    """`checked` names the fields that were recomputed."""

    match: bool
    checked: list[str]
    mismatches: list[Mismatch]
    note: str


class BundleHashes(TypedDict):
    explanation: str
    tree: str
    fidelity: str
    columns: str


class Bundle(TypedDict):
    """All that is needed to check one explanation offline. Hashes are SHA-256 of RFC 8785 canonical JSON."""

    bundle_format: Literal[1]
    explanation: dict[str, Any]
    tree: dict[str, Any]
    fidelity: dict[str, Any]
    columns: list[dict[str, Any]]
    sha256: BundleHashes


class CheckResult(TypedDict):
    """One bound of one check. A check of level `warn` that does not hold has the status `warned`."""

    metric: str
    bound: Literal["min", "max", "max_drop"]
    limit: float
    level: Literal["fail", "warn"]
    status: Literal["passed", "failed", "warned", "skipped"]
    value: float | None
    baseline: float | None
    detail: str


class GateResult(TypedDict):
    """A gate passes unless a check has the status `failed`."""

    passed: bool
    summary: str
    checks: list[CheckResult]
