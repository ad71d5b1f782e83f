from functools import cache

import pandas as pd
import pytest

from tests.support.versions import curved, quickly, table, version_of
from treestill import ConfigError, Limits
from treestill._diff.diffing import diff
from treestill._gate.gate import Gate, judge


@cache
def version(**config):
    return version_of(curved, group_by="kind", **config)


@cache
def change(leaves_before, leaves_after):
    return diff(version(max_leaves=leaves_before), version(max_leaves=leaves_after), table(), Limits(), held_out=True)


def judged(*checks, report=None, **options):
    return judge(Gate.parse({"checks": list(checks)}), report or version(max_leaves=2).report, **options)


def statuses(result):
    return result["passed"], [check["status"] for check in result["checks"]]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ({"metric": "holdout.r2", "min": 0.9}, (True, ["passed"])),
        ({"metric": "holdout.r2", "min": 1}, (False, ["failed"])),
        ({"metric": "holdout.r2", "min": 1, "level": "warn"}, (True, ["warned"])),
        ({"metric": "holdout.r2", "min": 0, "max": 0.5}, (False, ["passed", "failed"])),
        ({"metric": "size.leaves", "min": 2, "max": 2}, (True, ["passed", "passed"])),
        ({"metric": "verdict.reliable", "min": 1}, (True, ["passed"])),
        ({"metric": "holdout.intervals.r2.0", "min": 0.9}, (True, ["passed"])),
        ({"metric": "challengers.linear.metrics.r2", "min": 0.9}, (False, ["failed"])),
        ({"metric": "groups.kind.groups.*.metrics.r2", "min": 0.9}, (True, ["passed"])),
        ({"metric": "reasons.leading.confirmed", "min": 0.8}, (True, ["passed"])),
    ],
)
def test_bounds_on_the_report(check, expected):
    assert statuses(judged(check)) == expected


def test_a_star_is_judged_by_its_worst_entry():
    worst = max(version(max_leaves=2).report["leaves"], key=lambda leaf: leaf["holdout"]["rmse"])
    (check,) = judged({"metric": "leaves.*.holdout.rmse", "max": 0.2})["checks"]
    assert (check["status"], check["value"]) == ("failed", worst["holdout"]["rmse"])
    assert f"leaves.{worst['leaf']}.holdout.rmse" in check["detail"]


@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        ("holdout.r2", "No rows were held out"),
        ("stability.rand_index", "stability_runs"),
        ("train.agreement", "no 'agreement'"),
    ],
)
@pytest.mark.parametrize("bound", [{"min": -1e9}, {"max": 1e9}])
def test_a_null_metric_never_passes(metric, reason, bound):
    result = judged({"metric": metric} | bound, report=version(holdout=0).report)
    assert statuses(result) == (False, ["failed"])
    assert reason in result["checks"][0]["detail"]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"metric": "holdout.rr2", "min": 0}, "Did you mean 'r2'"),
        ({"metric": "diff.black_box.fliped", "max": 0}, "Did you mean 'flipped'"),
        ({"metric": "holdout.intervals.rr2.0", "min": 0}, "Did you mean 'r2'"),
        ({"metric": "holdout", "min": 0}, "not a number"),
        ({"metric": "", "min": 0}, "not a number"),
        ({"metric": "verdict.grade", "min": 0}, "not a number"),
        ({"metric": "leaves.99.holdout.r2", "min": 0}, "no '99'"),
        ({"metric": "holdout.r2"}, "no bound"),
        ({"metric": "holdout.r2", "min": 1, "max": 0}, "never pass"),
        ({"metric": "holdout.r2", "minimum": 1}, "unknown key 'minimum'"),
        ({"metric": "holdout.r2", "min": 0, "level": "error"}, "level"),
        ({"metric": "train.r2", "max_drop": 0}, "same held-out rows"),
    ],
)
def test_a_check_that_cannot_be_judged_is_an_error(check, message):
    with pytest.raises(ConfigError, match=message) as caught:
        judged(check)
    assert caught.value.code == "invalid_gate"


@pytest.mark.parametrize("settings", [{}, {"checks": []}, [], None, {"check": []}])
def test_a_gate_without_checks_is_an_error(settings):
    with pytest.raises(ConfigError, match="Gate"):
        Gate.parse(settings)


RELATIVE = {"metric": "holdout.r2", "max_drop": 0.01}, {"metric": "diff.black_box.max_shift", "max": 0}


def test_relative_checks_are_skipped_without_a_baseline_but_fail_if_it_cannot_be_compared():
    assert statuses(judged(*RELATIVE)) == (True, ["skipped", "skipped"])
    assert statuses(judged(*RELATIVE, failure="A column is absent.")) == (False, ["failed", "failed"])


@pytest.mark.parametrize("metric", ["holdout.r2", "holdout.rmse"])
def test_max_drop_knows_which_way_is_worse(metric):
    check = {"metric": metric, "max_drop": 0.01}
    assert statuses(judged(check, RELATIVE[1], diff=change(1, 2))) == (True, ["passed", "passed"])
    (dropped,) = judged(check, report=version(max_leaves=1).report, diff=change(2, 1))["checks"]
    expected = [version(max_leaves=leaves).report["holdout"][metric.split(".")[1]] for leaves in (2, 1)]
    assert (dropped["status"], [dropped["baseline"], dropped["value"]]) == ("failed", pytest.approx(expected))


def test_max_drop_never_passes_without_held_out_rows():
    assert statuses(judged(RELATIVE[0], report=version(holdout=0).report, diff=change(1, 2))) == (False, ["failed"])


@pytest.mark.parametrize(("seen", "measured"), [(1500, None), (300, None), (30, 470), (0, 500)])
def test_fitting_rows_in_an_evaluation_table_count_in_no_figure(seen, measured):
    evaluation = pd.concat([table()[:seen], table(500, seed=1)[seen:]])
    report = quickly(curved, evaluation=evaluation, group_by="kind", proxy_rows=0).fidelity
    metrics = ["holdout.r2", "groups.kind.groups.*.metrics.r2", "challengers.cart.metrics.r2"]
    result = judged(*({"metric": metric, "min": -1} for metric in metrics), report=report)
    assert (report["holdout"] and report["holdout"]["n"]) == measured
    assert [check["value"] is None for check in result["checks"]] == [measured is None] * 3
    assert result["passed"] is (measured is not None)


def test_an_earlier_releases_figures_of_fitting_rows_are_null():
    report = version(max_leaves=2).report
    finding = "100% of the evaluation table's rows are also fitting rows (9 of them), so the figures flatter the tree."
    stored = report | {"verdict": report["verdict"] | {"grade": "unverified", "reliable": False, "findings": [finding]}}
    assert judged({"metric": "holdout.r2", "min": 0}, report=stored)["checks"][0]["value"] is None


def test_with_no_rule_the_count_of_broken_ones_is_null():
    (check,) = judged({"metric": "rules_broken.count", "max": 0})["checks"]
    assert (check["status"], check["value"]) == ("failed", None)
