"""Imbalanced models, groups, and the rates that intervals and findings keep."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import binomtest, ks_2samp
from sklearn.metrics import adjusted_rand_score, precision_score, recall_score

from benchmarks import rates
from tests.support.versions import CLASSES, as_probabilities, quickly, table, version_of
from treestill import Limits
from treestill._diff.diffing import diff
from treestill._gate.gate import Gate, judge
from treestill._report.decisions import decision_rates
from treestill._report.stability import adjusted_rand_index

RARE = as_probabilities(lambda rows: 2 * rows["a"] - 4 + np.sin(50 * rows["b"]) / 2 + (rows["kind"] == "x"))
SETTINGS = {"classes": CLASSES, "cutoff": 0.1, "target": "bad", "group_by": "kind", "proxy_rows": 0, "max_leaves": 1}


def with_outcome(frame):
    return frame.assign(bad=(np.random.default_rng(1).random(len(frame)) < RARE(frame)["default"]).astype(int))


UNSEEN = with_outcome(table(2000, seed=3))
CHANCE = RARE(UNSEEN)["default"].to_numpy()


@cache
def imbalanced():
    return quickly(RARE, with_outcome(table()), evaluation=UNSEEN, **SETTINGS)


def test_recall_and_precision_are_in_the_report_the_verdict_and_the_gate():
    report, chosen = imbalanced().fidelity, imbalanced().tree.predict(UNSEEN)[:, 1] > 0.1
    entry, recall = report["holdout"]["by_class"][1], recall_score(CHANCE > 0.1, chosen)
    assert (entry["class"], entry["n"], entry["recall"]) == ("default", (CHANCE > 0.1).sum(), pytest.approx(recall))
    assert entry["precision"] == pytest.approx(precision_score(CHANCE > 0.1, chosen))
    assert f"For 'default', recall is {recall:.1%}" in report["verdict"]["summary"]
    checks = [{"metric": f"holdout.by_class.{path}", "min": 0.9} for path in ("*.recall", "default.intervals.recall.0")]
    values = [check["value"] for check in judge(Gate.parse({"checks": checks}), report)["checks"]]
    assert values == [entry["recall"], entry["intervals"]["recall"][0]]


def test_the_band_of_close_calls_suits_the_cutoff():
    holdout = imbalanced().fidelity["holdout"]
    band = holdout["cutoff_band"]
    assert (band["low"], band["high"]) == pytest.approx((2 / 29, 1 / 7))
    assert band["n"] == ((CHANCE >= 2 / 29) & (CHANCE <= 1 / 7)).sum() < holdout["near_cutoff"]["n"] / 4


def test_each_group_has_its_decision_rate_and_its_ratio_to_the_best_treated():
    approved = UNSEEN.assign(approved=CHANCE <= 0.1).groupby("kind")["approved"]
    for group in imbalanced().fidelity["groups"][0]["groups"]:
        entry, own = group["decisions"][0], approved.get_group(group["value"])
        assert (entry["rate"], entry["ratio"]) == pytest.approx((own.mean(), own.mean() / approved.mean().max()))
        assert entry["intervals"]["rate"] == pytest.approx(list(binomtest(int(own.sum()), len(own)).proportion_ci()))
        assert (entry["intervals"]["ratio"][1] < 1) == (group["value"] == "x")


def test_a_target_of_zeros_and_ones_gives_ks_and_calibration_with_named_classes():
    accuracy, bad = imbalanced().fidelity["accuracy"], UNSEEN["bad"].to_numpy() == 1
    assert accuracy["black_box"]["ks"] == pytest.approx(ks_2samp(CHANCE[bad], CHANCE[~bad]).statistic)
    tenths = np.argsort(CHANCE).reshape(10, -1)
    for name, values in (("predicted", CHANCE), ("observed", bad)):
        assert [decile[name] for decile in accuracy["calibration"]] == pytest.approx(values[tenths].mean(axis=1))
    assert any("0 as 'repaid', 1 as 'default'" in warning for warning in imbalanced().warnings)


def test_max_drop_takes_accuracy_figures():
    models = RARE, as_probabilities(lambda rows: rows["c"] - 3)
    good, bad = (version_of(model, with_outcome(table()), **SETTINGS) for model in models)
    gate = Gate.parse({"checks": [{"metric": "accuracy.black_box.auc", "max_drop": 0.05}]})
    (check,) = judge(gate, bad.report, diff(good, bad, UNSEEN, Limits()))["checks"]
    assert (check["status"], check["baseline"]) == ("failed", imbalanced().fidelity["accuracy"]["black_box"]["auc"])
    assert judge(gate, good.report, diff(bad, good, UNSEEN, Limits()))["passed"]
    assert "no column 'bad'" in judge(gate, good.report, diff(bad, good, table(50), Limits()))["checks"][0]["detail"]


def test_agreement_is_not_praised_when_no_row_reaches_the_cutoff():
    result = quickly(RARE, table(500), classes=CLASSES, proxy_rows=0)
    verdict = result.fidelity["verdict"]
    assert "same label" not in verdict["summary"]
    for texts in (verdict["findings"], result.warnings):
        assert any(text.startswith("No row reaches the cutoff of 0.5") for text in texts)


def test_macro_f1_is_uncertain_when_every_label_agrees_and_more_so_for_a_rare_class():
    def lowest(threshold):
        model = as_probabilities(lambda rows: 4 * (rows["a"] - threshold))
        holdout = quickly(model, table(500), max_leaves=1, proxy_rows=0).fidelity["holdout"]
        assert holdout["macro_f1"] == holdout["intervals"]["macro_f1"][1] == 1
        return holdout["intervals"]["macro_f1"][0]

    assert lowest(0) == pytest.approx(0.025 ** (1 / 100), abs=0.01)
    assert lowest(0.9) < 0.9


def test_many_unstable_leaves_are_not_taken_for_stable():
    one, other = np.random.default_rng(0).integers(13, size=(2, 500))
    assert adjusted_rand_index(one, one // 2 + other % 2) == pytest.approx(
        adjusted_rand_score(one, one // 2 + other % 2)
    )
    config = {"algorithm": "cart", "max_leaves": 32, "min_samples_leaf": 10, "gamma": 0, "stability_runs": 3}
    report = quickly(lambda rows: rows["a"] + rows["b"] + rows["c"], proxy_rows=0, **config).fidelity
    assert report["stability"]["rand_index_to_tree"] > 0.9
    assert any("Read the splits as" in text for text in report["verdict"]["findings"])


def test_a_tree_that_is_weak_everywhere_is_poor_and_one_leaf_has_no_splits_to_doubt():
    def model(rows):
        return rows["a"] + 0.5 * np.sin(60 * rows["b"])

    report = quickly(model, max_leaves=1, stability_runs=2, proxy_rows=0).fidelity
    assert (report["holdout"]["r2"] > 0.7, report["leaves"][0]["weak"]) == (True, True)
    assert (report["verdict"]["grade"], report["verdict"]["reliable"]) == ("poor", False)
    assert not any("splits" in text for text in report["verdict"]["findings"])


def test_a_moved_threshold_is_not_kept_even_if_no_compared_row_lies_between():
    before, after = (
        version_of(lambda rows, at=at: 1.5 * (rows["a"] > at), algorithm="cart", proxy_rows=0) for at in (0, 0.05)
    )
    for rows, moves in ((table(300).query("abs(a) > 0.1"), False), (table(300), True)):
        (split,) = diff(before, after, rows, Limits())["tree"]["splits"]
        assert (split["change"], split["rows_moved"] > 0) == ("moved", moves)


def test_intervals_and_weak_groups_keep_their_rates():
    rng = np.random.default_rng(0)
    yardstick, rows = rates.population("classifier", 50_000, rng)
    assert min(rates.coverage(yardstick, rows, 100, 150, rng).values()) > 0.9
    assert rates.weak_by_chance(yardstick, rows, 30, rng) <= 0.1
    assert rates.ratio_coverage([0.3] * 10, 100, 50, rng) > 0.94


def test_a_small_groups_ratio_may_exceed_that_of_the_best_large_group():
    rates = decision_rates(["no", "yes"], np.array([[500, 500], [5, 5], [1, 9]]), np.array([True, False, False]))
    for group in rates[1:]:
        low, high = group[1]["intervals"]["ratio"]
        assert low < group[1]["ratio"] < high < 2.2
    assert rates[0][1]["intervals"]["ratio"] == [1, 1]
