"""A gate's result, as plain dictionaries."""

from typing import Literal

from typing_extensions import TypedDict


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
