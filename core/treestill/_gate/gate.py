"""A gate: bounds on a version's fidelity report, its drift, and its diff against the version that it would replace."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from treestill._base.errors import ConfigError
from treestill._base.sent_document import SentDocument
from treestill._diff.shapes import Diff
from treestill._drift.shapes import Drift, Evaluation
from treestill._gate.metric_paths import Reading, check_path, read_path, segments
from treestill._gate.shapes import CheckResult, GateResult
from treestill._report.shapes import FidelityReport

Bound = Literal["min", "max", "max_drop"]

_BOUNDS: tuple[Bound, ...] = ("min", "max", "max_drop")
_LOWER_IS_BETTER = {"rmse", "nrmse", "mae", "p95_error", "max_error", "brier"}
_HIGHER_IS_BETTER = {
    *("r2", "agreement", "macro_f1", "within_tolerance", "recall", "precision"),
    *("accuracy", "auc", "ks", "deviance_explained"),
}
# For each section of a report that max_drop takes, where a diff has it for both versions.
_IN_A_DIFF = {"holdout": "fidelity", "accuracy": "accuracy"}
_STRICT = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
# 0.95 - 0.94 is a hair above 0.01 in floating point, and must not fail a max_drop of 0.01.
_ROUNDING = 1e-12
# A stored report of release 0.2 has figures of such an evaluation table, and only these words say so.
_OLD_OVERLAP = "of the evaluation table's rows are also fitting rows"
_NO_ROWS_YET = "A gate that comes with a distillation has no new rows to check: run it on the published version."


class Check(SentDocument):
    """One metric, with at least one of `min`, `max` and `max_drop`."""

    model_config = _STRICT

    metric: str = Field(
        max_length=500,
        description="A path into the fidelity report, or one that starts 'diff.', 'drift.' or 'evaluation.'.",
    )
    min: float | None = None
    max: float | None = None
    max_drop: Annotated[float, Field(ge=0)] | None = Field(
        None,
        description="How much worse than the baseline a 'holdout.' or 'accuracy.' metric may be, on the same rows.",
    )
    level: Literal["fail", "warn"] = "fail"

    @property
    def section(self) -> str:
        return segments(self.metric)[0]

    @property
    def is_relative(self) -> bool:
        return self.max_drop is not None or self.section == "diff"

    @model_validator(mode="after")
    def _refuse_what_cannot_be_judged(self) -> Self:
        check_path(self.metric)
        if all(getattr(self, bound) is None for bound in _BOUNDS):
            raise ValueError(f"The check of '{self.metric}' has no bound: add min, max or max_drop.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"The check of '{self.metric}' can never pass: its min is above its max.")
        comparable = self.section in _IN_A_DIFF and segments(self.metric)[-1] in _LOWER_IS_BETTER | _HIGHER_IS_BETTER
        if self.max_drop is not None and not comparable:
            raise ValueError(
                f"max_drop scores two versions on the same held-out rows, so it needs a metric such as "
                f"'holdout.r2' or 'accuracy.black_box.auc', not '{self.metric}'. Use min or max for this one."
            )
        return self


class Gate(SentDocument):
    """The checks that a version must pass."""

    model_config = _STRICT

    checks: list[Check] = Field(min_length=1, max_length=200)

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        """Validate `settings`, raising `ConfigError` with every fault named."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise ConfigError(" ".join(map(_describe, error.errors()[:10])), code="invalid_gate") from None

    @property
    def needs_diff(self) -> bool:
        """Whether any check is relative to a baseline."""
        return any(check.is_relative for check in self.checks)

    @property
    def needs_reasons(self) -> bool:
        return any(segments(check.metric)[:2] == ["diff", "reasons"] for check in self.checks)

    @property
    def rests_on_a_baseline(self) -> bool:
        """Whether the choice of baseline can decide if it passes."""
        return any(check.is_relative and check.level == "fail" for check in self.checks)

    @property
    def needs_drift(self) -> bool:
        return any(check.section == "drift" for check in self.checks)

    @property
    def needs_evaluation(self) -> bool:
        return any(check.section == "evaluation" for check in self.checks)


def judge(
    gate: Gate,
    report: FidelityReport,
    diff: Diff | None = None,
    *,
    failure: str | None = None,
    drift: Drift | str = _NO_ROWS_YET,
    drift_source: str = "",
    evaluation: Evaluation | None = None,
    unconfirmed: str | None = None,
) -> GateResult:
    """Judge a version by its report, and by its diff from the baseline on its own held-out rows.

    Without a `diff`, relative checks are skipped: there is no baseline yet. If there is one but the diff could
    not be made, `failure` says why, and they do not pass.
    `drift` is the version's, or why it is not known. `drift_source` says on which rows it was measured.
    `unconfirmed` is what was guessed about how the model is fed. The figures may then be of another function.
    """
    results = [
        _judge_drift(check, bound, drift, drift_source)
        if check.section == "drift"
        else _judge_evaluation(check, bound, evaluation)
        if check.section == "evaluation"
        else _judge_bound(check, bound, report, diff, failure)
        for check in gate.checks
        for bound in _BOUNDS
        if getattr(check, bound) is not None
    ]
    if unconfirmed:
        check = Check.model_construct(metric="inputs_confirmed", min=1.0)
        results.append(_not_passed(check, "min") | {"value": 0.0, "detail": f"No gate passes while {unconfirmed}."})
    statuses = [result["status"] for result in results]
    passed = "failed" not in statuses
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    return {"passed": passed, "summary": f"The gate {'passed' if passed else 'failed'}: {counts}.", "checks": results}


def _not_passed(check: Check, bound: Bound) -> CheckResult:
    return {
        "metric": check.metric,
        "bound": bound,
        "limit": getattr(check, bound),
        "level": check.level,
        "status": "failed" if check.level == "fail" else "warned",
        "value": None,
        "baseline": None,
        "detail": "",
    }


def _judge_drift(check: Check, bound: Bound, drift: Drift | str, source: str) -> CheckResult:
    """Rows that nobody has seen are not known to be free of drift."""
    result = _not_passed(check, bound)
    if isinstance(drift, str) or not drift["features"]:
        why = drift if isinstance(drift, str) else drift["summary"]
        result["detail"] = f"{check.metric} is null, which never passes. {why}"
    else:
        result = _judge_level(result, read_path({"drift": drift}, check.metric))
    return result | {"detail": f"{result['detail']} {source}".rstrip()}


def _judge_evaluation(check: Check, bound: Bound, evaluation: Evaluation | None) -> CheckResult:
    result, null = _not_passed(check, bound), f"{check.metric} is null, which never passes."
    if evaluation is None:
        return result | {"detail": f"{null} There is no evaluation: send new rows to the published version first."}
    if _needs_new_rows(check.metric) and evaluation["verdict"]["grade"] == "unverified":
        return result | {"detail": f"{null} These rows are too few, or are fitting rows, so they are no test."}
    result = _judge_level(result, read_path({"evaluation": evaluation}, check.metric))
    return result | {"detail": f"{result['detail']} It is of evaluation {evaluation.get('id', 'rows')}."}


def _judge_bound(
    check: Check, bound: Bound, report: FidelityReport, diff: Diff | None, failure: str | None
) -> CheckResult:
    result = _not_passed(check, bound)
    if diff is None and (bound == "max_drop" or check.section == "diff"):
        if failure is None:
            return result | {"status": "skipped", "detail": "There is no baseline version to compare with yet."}
        return result | {"detail": f"The baseline could not be compared: {failure}"}
    if _needs_new_rows(check.metric) and (untested := _why_untested(report)):
        return result | {"detail": f"{check.metric} is null, which never passes. {untested}"}
    if bound == "max_drop" and diff is not None:
        return _judge_drop(result, diff)
    return _judge_level(result, read_path({**report, "diff": diff}, check.metric))


def _needs_new_rows(metric: str) -> bool:
    """Whether a figure is a test of the tree, which its own fitting rows would flatter."""
    path = segments(metric)
    return path[:2] == ["diff", "fidelity"] or not {"holdout", "metrics", "surrogate", "replacement"}.isdisjoint(path)


def _why_untested(report: FidelityReport) -> str | None:
    if report["holdout"] is None:
        return report["unavailable"]["holdout"]
    overlaps = (finding for finding in report["verdict"]["findings"] if _OLD_OVERLAP in finding)
    return None if report["verdict"]["reliable"] else next(overlaps, None)


def _judge_level(result: CheckResult, readings: list[Reading]) -> CheckResult:
    if not readings:
        return result | {"status": "passed", "detail": f"{result['metric']} has no entry that could fail."}
    if null := _first_null(readings):
        return result | {"detail": null}
    sign, limit = (1 if result["bound"] == "min" else -1), result["limit"]
    value, path = min(((reading.value or 0.0, reading.shown) for reading in readings), key=lambda pair: sign * pair[0])
    holds = sign * value >= sign * limit
    relation = {(1, True): "at least", (1, False): "below", (-1, True): "at most", (-1, False): "above"}[sign, holds]
    detail = f"{path} is {_beside(value, limit)}, which is {relation} {limit:.12g}."
    return result | {"status": "passed" if holds else result["status"], "value": value, "detail": detail}


def _judge_drop(result: CheckResult, diff: Diff) -> CheckResult:
    metric, limit = result["metric"], result["limit"]
    section = segments(metric)[0]
    sides: Any = diff.get(_IN_A_DIFF[section]) or dict.fromkeys(("before", "after"))
    before, after = (
        read_path({section: sides[side], "unavailable": diff["unavailable"]}, metric) for side in ("before", "after")
    )
    if null := _first_null(after) or _first_null(before, "The baseline's "):
        return result | {"detail": null}
    sign = -1 if segments(metric)[-1] in _LOWER_IS_BETTER else 1
    if {reading.path for reading in before} == {reading.path for reading in after}:
        before, after = (sorted(side, key=lambda reading: reading.path) for side in (before, after))
    pairs = [(old.value or 0.0, new.value or 0.0) for old, new in zip(before, after, strict=False)]
    old, new = max(pairs, key=lambda pair: sign * (pair[0] - pair[1]))
    drop = sign * (old - new)
    change = f"worse by {_beside(drop, limit)}, where {limit:.12g} is allowed" if drop > 0 else "no worse"
    return result | {
        "status": "passed" if drop <= limit + _ROUNDING * abs(old) else result["status"],
        "value": new,
        "baseline": old,
        "detail": f"On the same {diff['n']:,} rows, {metric} went from {old:.4g} to {new:.4g}: {change}.",
    }


def _first_null(readings: list[Reading], whose: str = "") -> str | None:
    nulls = (reading for reading in readings if reading.value is None)
    return next((f"{whose}{null.shown} is null, which never passes. {null.reason}" for null in nulls), None)


def _beside(value: float, limit: float) -> str:
    """Print a value briefly, but never so briefly that it seems to be on the other side of its limit."""
    brief = f"{value:.4g}"
    return brief if (float(brief) > limit, float(brief) < limit) == (value > limit, value < limit) else repr(value)


def _describe(fault: ErrorDetails) -> str:
    place = fault["loc"]
    where = f"Gate check {place[1] + 1}" if len(place) > 1 and isinstance(place[1], int) else "Gate"
    if fault["type"] == "value_error":
        return f"{where}: {fault['msg'].removeprefix('Value error, ')}"
    if fault["type"] == "extra_forbidden":
        keys = ", ".join((Gate if len(place) == 1 else Check).model_fields)
        return f"{where}: unknown key '{place[-1]!s:.60}'. The keys are: {keys}."
    key = f", key '{place[-1]}'" if place and isinstance(place[-1], str) else ""
    return f"{where}{key}: {fault['msg']}."
