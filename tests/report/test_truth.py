"""The black box against the true outcome: weights, exposure, groups, weak segments, and gates on them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from sklearn import metrics

from tests.support.versions import CLASSES, as_probabilities, quickly, table, three_classes, version_of
from treestill import ConfigError, Limits
from treestill._drift.evaluation import evaluate
from treestill._gate.gate import Gate, judge
from treestill._report.outcomes import Outcomes
from treestill._report.segments import weak_segments
from treestill._tables.schema import describe_features

SMALL = {"proxy_rows": 0, "max_leaves": 1}
COUNTS = SMALL | {"target": "claims", "exposure": "years", "group_by": "race", "link": "log", "inputs": {"x": [*"abc"]}}


def rate(frame):
    return np.exp(frame["a"] + np.sin(3 * frame["b"]) / 2).to_numpy()


def policies(rows, seed, fault=lambda frame: 1.0):
    random, frame = np.random.default_rng(seed), table(rows, seed + 100)
    frame = frame.assign(years=random.uniform(0.2, 3, rows), race=random.choice(["p", "q"], rows, p=[0.8, 0.2]))
    return frame.assign(claims=random.poisson(rate(frame) * frame.years * fault(frame)))


def faults(frame):
    return np.where(frame.c > 0.6, 1.8, 1.0) * np.where(frame.race == "q", 0.7, 1.0)


NEW = policies(4000, 1, faults)


@cache
def insured():
    return quickly(rate, policies(3000, 0, faults), evaluation=NEW, **COUNTS)


def statuses(report, *checks, **others):
    return [check["status"] for check in judge(Gate.parse({"checks": list(checks)}), report, **others)["checks"]]


def test_counts_are_compared_over_their_exposure():
    found, expected = insured().fidelity["accuracy"], rate(NEW) * NEW.years
    for side, outputs in (("black_box", rate(NEW)), ("surrogate", insured().tree.predict(NEW)[:, 0])):
        explained = metrics.d2_tweedie_score(NEW.claims / NEW.years, outputs, sample_weight=NEW.years, power=1)
        assert found[side]["deviance_explained"] == pytest.approx(explained)
        assert found[side]["actual_over_expected"] == pytest.approx(NEW.claims.sum() / (outputs @ NEW.years))
    group = found["groups"][0]["groups"][1]
    own = NEW.race == "q"
    assert (group["value"], group["n"], group["wrong"]) == ("q", own.sum(), True)
    assert group["actual_over_expected"] == pytest.approx(NEW.claims[own].sum() / expected[own].sum())
    assert all(0.9 < decile["observed"] / decile["predicted"] < 1.3 for decile in found["calibration"])


def test_the_planted_faults_are_the_weak_segments_with_the_worst_first():
    worst, *others = insured().fidelity["accuracy"]["weak_segments"]
    assert any(words.startswith(("c > 0.6", "c > 0.5")) for words in worst["conditions"])
    assert worst["intervals"]["actual_over_expected"][0] > 1.4
    assert any("race in {q}" in segment["conditions"] for segment in others)


NOISES = {
    "counts": lambda random, mean: random.poisson(mean),
    "rare events": lambda random, mean: (random.random(len(mean)) < mean / 50) * 50,
    "claim amounts": lambda random, mean: random.poisson(mean / 5) * random.lognormal(-0.5, 1, len(mean)) * 5,
    "signed": lambda random, mean: mean + mean * random.standard_t(4, len(mean)),
}


@pytest.mark.parametrize("noise", NOISES)
def test_a_right_model_has_no_weak_segment_and_its_intervals_hold(noise):
    frame, random = table(1500), np.random.default_rng(1)
    columns, ones = {name: frame[name].to_numpy() for name in "abc"}, np.ones(len(frame))
    alarms, held = 0, 0
    for _ in range(60):
        outcomes = Outcomes(NOISES[noise](random, rate(frame)) * 1.0, rate(frame), ones, ones, np.arange(len(frame)))
        alarms += bool(weak_segments(describe_features(columns)[0], (columns, outcomes), None))
        held += outcomes.error_sign(np.flatnonzero(frame.a < -0.8), 0.025) == 0
    assert alarms <= 2 and held >= 53


def test_a_model_that_is_off_everywhere_has_no_weak_segment():
    found = quickly(rate, policies(3000, 2, lambda frame: 1.5), **COUNTS).fidelity["accuracy"]
    assert found["black_box"]["intervals"]["actual_over_expected"][0] > 1.3
    assert found["weak_segments"] == []


def test_copies_of_a_row_are_no_further_evidence():
    actual, ones = np.random.default_rng(0).poisson(1.0, 400) * 1.0, np.ones(2000)
    once = Outcomes(actual, ones[:400], ones[:400], ones[:400], np.arange(400)).balance(np.arange(400))
    copied = Outcomes(np.tile(actual, 5), ones, ones, ones, np.arange(2000) % 400).balance(np.arange(2000))
    assert copied["intervals"]["actual"] == pytest.approx(once["intervals"]["actual"], rel=0.01)
    exact = chi2.ppf([0.025, 0.975], [2 * actual.sum(), 2 * actual.sum() + 2]) / 800
    assert once["intervals"]["actual"] == pytest.approx(exact, rel=0.02)


def test_weights_count_in_every_score_of_a_classifier():
    model, random = as_probabilities(lambda frame: 2 * frame["a"].round(1)), np.random.default_rng(5)
    frame = table(800).assign(w=random.integers(0, 5, 800))
    chance = model(frame)["default"]
    frame["bad"] = (random.random(800) < chance).astype(int)
    result = quickly(model, frame, classes=CLASSES, target="bad", weight="w", holdout=0, **SMALL)
    scores, weights = result.fidelity["accuracy"]["black_box"], {"sample_weight": frame.w}
    assert "w" not in result.tree.feature_names and result.fidelity["accuracy"]["n"] == (frame.w > 0).sum()
    assert [scores[key] for key in ("auc", "brier", "macro_f1", "deviance_explained")] == pytest.approx(
        [
            metrics.roc_auc_score(frame.bad, chance, **weights),
            metrics.brier_score_loss(frame.bad, chance, **weights),
            metrics.f1_score(frame.bad, chance > 0.5, average="macro", **weights),
            metrics.d2_log_loss_score(frame.bad, chance, **weights),
        ]
    )


def test_an_overconfident_model_of_three_classes_is_right_less_often_than_it_expects():
    frame = table().assign(truth=np.random.default_rng(1).integers(3, size=1500))
    found = quickly(three_classes, frame, target="truth", **SMALL).fidelity["accuracy"]
    assert found["black_box"]["intervals"]["actual_over_expected"][1] < 0.7


def test_signed_outcomes_have_segments_but_no_ratio():
    frame = table(2000).assign(y=lambda rows: rows.a + (rows.b > 0.5) + np.sin(999 * rows.c))
    found = quickly(lambda rows: rows["a"], frame, target="y", **SMALL).fidelity["accuracy"]
    assert found["black_box"]["actual_over_expected"] is None and "actual_over_expected" in found["unavailable"]
    worst = found["weak_segments"][0]
    assert worst["actual"] - worst["expected"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("years", [-1.0, "long", 0.0])
def test_an_unusable_exposure_gives_no_figures_and_a_warning(years):
    result = quickly(rate, policies(300, 0).assign(years=years), **COUNTS)
    assert result.fidelity["accuracy"] is None
    assert any(result.fidelity["unavailable"]["accuracy"] in warning for warning in result.warnings)


def test_a_misspelt_exposure_is_refused():
    with pytest.raises(ConfigError, match="'exposure'"):
        quickly(rate, policies(300, 0), **COUNTS | {"exposure": "yeers"})


def test_no_group_tells_one_persons_outcome():
    frame = policies(600, 0)
    frame.loc[:1, "race"] = "rare"
    found = quickly(rate, frame, holdout=0, **COUNTS).fidelity["accuracy"]
    assert [group["value"] for group in found["groups"][0]["groups"]] == ["p", "q"]


def test_replacement_counts_the_rows_that_would_move():
    moves = np.abs(insured().tree.predict(NEW)[:, 0] / rate(NEW) - 1)
    found = insured().fidelity["replacement"]
    assert (found["unit"], found["moved_over_10"]) == ("output", pytest.approx((moves > 0.1).mean()))


def test_the_feature_that_stands_in_for_a_group_makes_its_gap():
    frame = table(3000).assign(sex=lambda rows: np.where(rows.b + np.sin(999 * rows.c) > 0, "f", "m"))
    frame["coin"] = np.random.default_rng(3).choice(["heads", "tails"], 3000)
    model = as_probabilities(lambda rows: 3 * rows["a"] + 2 * rows["b"])
    report = quickly(model, frame, classes=CLASSES, group_by=["sex", "coin"], inputs={"x": [*"abc"]}).fidelity
    women, heads = (grouping["groups"][0]["gap"] for grouping in report["groups"])
    assert (women["class"], women["features"][0]["feature"], heads["features"]) == ("default", "b", [])
    rates = [group["decisions"][1]["rate"] for group in report["groups"][0]["groups"]]
    assert women["difference"] == pytest.approx(rates[0] - rates[1])
    checks = [{"metric": f"groups.{name}.groups.*.gap.features.*.share", "max": 0.5} for name in ("sex", "coin")]
    assert statuses(report, *checks) == ["failed", "passed"]


def test_a_gate_passes_a_right_model_and_fails_it_on_rows_where_it_is_wrong():
    version = version_of(rate, policies(3000, 4), **COUNTS)
    checks = [
        {"metric": "accuracy.weak_segments.count", "max": 0},
        {"metric": "accuracy.weak_segments.*.actual_over_expected", "max": 1.2},
        {"metric": "accuracy.groups.race.groups.*.wrong", "max": 0},
        {"metric": "accuracy.groups.race.groups.q.actual_over_expected", "min": 0.85},
    ]
    assert statuses(version.report, *checks) == ["passed"] * 4
    assert statuses(insured().fidelity, *checks) == ["failed"] * 4
    later = [check | {"metric": f"evaluation.{check['metric']}"} for check in checks]
    assert statuses(version.report, *later) == ["failed"] * 4
    assert statuses(version.report, *later, evaluation=evaluate(version, NEW, Limits())) == ["failed"] * 4
    assert statuses(version.report, *later, evaluation=evaluate(version, policies(3000, 5), Limits())) == ["passed"] * 4


def test_a_search_that_was_not_made_passes_no_gate():
    few = quickly(rate, policies(300, 0), **COUNTS).fidelity
    old = few | {"accuracy": {key: value for key, value in few["accuracy"].items() if key != "weak_segments"}}
    for report in (few, old):
        assert statuses(report, {"metric": "accuracy.weak_segments.count", "max": 0}) == ["failed"]


def test_only_an_exporters_name_gives_way_to_the_targets():
    assert insured().tree.to_dict()["outputs"] == ["claims"]
    named = quickly(lambda frame: pd.DataFrame({"premium": rate(frame)}), policies(300, 0), **COUNTS)
    assert named.tree.to_dict()["outputs"] == ["premium"]
