"""A frozen version, scored on new rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from treestill._base.limits import Limits
from treestill._base.wording import percent
from treestill._blackbox.scored_box import read_with_answers
from treestill._drift.histograms import RowCounter
from treestill._drift.judging import DriftJudge, psi
from treestill._drift.shapes import Drift, Evaluation
from treestill._report.accuracy import accuracy
from treestill._report.gathering import copy_warnings, overlap_findings
from treestill._report.groups import groupings
from treestill._report.leaves import COVERAGE_PERCENT, measure_leaves, weakness
from treestill._report.metrics import FEW_ROWS
from treestill._report.outliers import find_outliers, outliers_in_words
from treestill._report.replacement import replacement
from treestill._report.rows import Scored, Stream, ask, check_answers, members, shuffled
from treestill._report.shapes import LeafShift, Metrics, Verdict
from treestill._report.verdict import (
    UNCHECKED_REASONS,
    Finding,
    answer_findings,
    fit_findings,
    part_findings,
    r2_in_words,
    reason_findings,
    reliance_findings,
    verdict,
)
from treestill._report.version import RunningVersion
from treestill._tables.misspellings import Spellcheck

_LARGE_PSI = 0.25
_LEAST_COVERAGE = 0.8
_R2_DROP_WORTH_TELLING = 0.02
_STALE = "This version's report and reasons rest on the reference rows, so consider distilling again."
_OWN_TABLE = Finding("unverified", "This is the table that the tree was fitted to, so these figures flatter it.")


def evaluate(
    version: RunningVersion,
    data: Any,
    limits: Limits,
    *,
    own_table: bool = False,
    counter: RowCounter | str = "This version has no reference histograms.",
) -> Evaluation:
    """Measure the tree against its black box on the rows of `data`, which need not hold `target` or `group_by`.

    `own_table` says that the version was distilled from `data`, whose rows are then no test of it.
    `counter` has the version's reference histograms, or says why there are none.
    """
    config, yardstick = version.config, version.yardstick
    table = read_with_answers(data, version.black_box.signature, config, limits)
    if not own_table:
        Spellcheck(version.black_box.signature.columns, version.tree.features).check_table(table)
    order, sampling = shuffled(table, config, "table")
    asked = ask(version.black_box, table, order)
    flattery = [_OWN_TABLE] if own_table else overlap_findings(version.fitted, asked.columns, "these rows")
    warnings = [*(finding.text for finding in flattery), *table.warnings, *sampling, *check_answers(asked, "table")]
    scored, rng = Scored.by(version.tree, asked.answered()), Stream.BOOTSTRAP.of(config.seed)
    metrics = yardstick.measure_whole(scored.rows.outputs, scored.outputs, rng)
    leaves = _leaf_shifts(version, scored, metrics, rng)

    attributor = None if isinstance(counter, str) else counter.attributor
    groups = groupings(config.group_by or (), yardstick, scored, metrics, rng, attributor)
    against_truth = accuracy(config, version.tree, scored, version.black_box.signature)
    coverage = _coverage(version, scored)
    unavailable = {"accuracy": against_truth} if isinstance(against_truth, str) else {}
    if coverage is None:
        unavailable["interval_coverage"] = "This version has no intervals, as it had too few held-out rows."
    moved = sum(abs(leaf["shift"]) for leaf in leaves) / 2
    leaf_psi = psi(*np.array([(leaf["reference_share"], leaf["metrics"]["n"]) for leaf in leaves]).T)
    _, outliers = find_outliers(scored.rows, "table", version.tree.classes is None)
    far = [f"{outliers_in_words(outliers)} Such a row counts here, and may rule the figures."] if outliers else []
    warnings += [*far, *copy_warnings(asked, "table")]
    drift = None
    if isinstance(counter, str):
        unavailable["drift"] = counter
    else:
        judge = DriftJudge(counter.histograms, version.tree, version.report, config.feature_groups or {})
        drift = judge.drift(counter.count(asked.columns, asked.outputs))
    findings = [
        *flattery,
        *(Finding("good", text) for text in far),
        *fit_findings(metrics, version.tree),
        *part_findings(leaves, groups),
        *answer_findings(len(scored.rows) / len(asked)),
        *_change_findings(version, metrics, coverage, moved, leaf_psi),
        *reliance_findings(version.report.get("reliance", ()), ()),
        *([] if version.can_be_asked else [UNCHECKED_REASONS]),
        # New rows do not make false reasons true.
        *(finding for finding in reason_findings(version.report["reasons"]) if finding.allows != "good"),
    ]
    rows = "reference rows" if own_table else "rows" if flattery else "new rows"
    return {
        "verdict": _with_drift(verdict(metrics, rows, findings), drift, unavailable.get("drift")),
        "metrics": metrics,
        "interval_coverage": coverage,
        "leaf_shift": moved,
        "leaf_psi": leaf_psi,
        "leaves": leaves,
        "groups": groups,
        "accuracy": None if isinstance(against_truth, str) else against_truth,
        "replacement": replacement(yardstick, scored),
        "drift": drift,
        "warnings": warnings,
        "unavailable": unavailable,
    }


def _with_drift(judged: Verdict, drift: Drift | None, why_not: str | None) -> Verdict:
    """The tree may follow the black box closely on drifted rows, so its own words stand. The version is still stale."""
    if drift is None:
        return judged | {"findings": [*judged["findings"], f"Drift was not measured. {why_not}"]}
    if not drift["drifted"]:
        return judged
    text = f"{drift['summary']} {_STALE}"
    if judged["grade"] != "good":
        return judged | {"summary": f"{judged['summary']} {text}", "findings": [*judged["findings"], text]}
    summary = f"{text} {judged['summary']}"
    return judged | {"grade": "fair", "summary": summary, "findings": [text, *judged["findings"]]}


def _leaf_shifts(version: RunningVersion, scored: Scored, whole: Metrics, rng: np.random.Generator) -> list[LeafShift]:
    measured = measure_leaves(version.yardstick, scored, rng)
    shifts: list[LeafShift] = []
    for before in version.report["leaves"]:
        metrics = measured[before["leaf"]]
        share, reason = metrics["n"] / whole["n"], weakness(metrics, whole, version.yardstick, "new rows")
        shifts.append(
            {
                "leaf": before["leaf"],
                "rule": before["rule"],
                "reference_share": before["share"],
                "share": share,
                "shift": share - before["share"],
                "metrics": metrics,
                "weak": reason is not None,
                "weak_reason": reason,
            }
        )
    return shifts


def _coverage(version: RunningVersion, scored: Scored) -> float | None:
    radii = {leaf["leaf"]: leaf["radius"] for leaf in version.report["leaves"]}
    if None in radii.values():
        return None
    errors = np.abs(scored.rows.outputs - scored.outputs)
    inside = sum(int((errors[rows] <= radii[leaf]).sum()) for leaf, rows in members(scored.leaves).items())
    return inside / errors.size


def _change_findings(
    version: RunningVersion, metrics: Metrics, coverage: float | None, moved: float, leaf_psi: float
) -> Iterator[Finding]:
    if metrics["n"] < FEW_ROWS:
        return
    # Chance alone gives a PSI of about (leaves - 1) / rows.
    if leaf_psi > _LARGE_PSI + 2 * (version.tree.n_leaves - 1) / metrics["n"]:
        share = percent(moved, in_prose=True)
        text = f"These rows are unlike the reference rows: {share} would have to change leaf to match them"
        yield Finding("good", f"{text} (PSI {leaf_psi:.2f}). Consider distilling again.")
    if coverage is not None and coverage < _LEAST_COVERAGE:
        yield Finding(
            "fair",
            f"The {COVERAGE_PERCENT}% intervals hold the black box's output for only "
            f"{percent(coverage, in_prose=True)}.",
        )
    before = version.report["holdout"]["r2"] if version.report["holdout"] else None
    if before is not None and metrics["r2"] is not None and metrics["r2"] < before - _R2_DROP_WORTH_TELLING:
        yield Finding("good", f"R² was {r2_in_words(before)} on the held-out rows when this version was made.")
