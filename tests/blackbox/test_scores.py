"""Distilling from the scores in a table."""

import pickle

import numpy as np
import pytest

from tests.blackbox.models import pasted_configs
from tests.support import samples
from treestill import ConfigError, DataError, ModelError, distill
from treestill._gate.gate import Gate, judge

QUICK = {"algorithm": "cart", "max_leaves": 4, "stability_runs": 0}
CLASSES = ["repaid", "default"]
FEATURES = samples.loan_table(300)
POINTS = samples.loan_score(FEATURES)
RISK = 1 / (1 + np.exp(-POINTS))


def scored(config=None, **scores):
    return distill(data=FEATURES.assign(**scores), score_columns=list(scores), **QUICK | (config or {}))


@pytest.fixture(scope="module")
def vendor():
    table = samples.loan_table(800).assign(id=[f"a{index}" for index in range(800)])
    table["risk"] = 1 / (1 + np.exp(-samples.loan_score(table)))
    rules = {"prohibited": ["home"], "expected_directions": {"debt": "up"}}
    return distill(None, table, score_columns="risk", classes=CLASSES, stability_runs=0, max_size=12, **rules)


def test_it_fits_real_rows_only_and_says_what_it_did_not_check(vendor):
    report = vendor.fidelity

    assert vendor.tree.feature_names == ["age", "income", "debt", "home", "region"]
    assert (report["holdout"]["r2"] > 0.95, vendor.provenance["rows"]["synthetic"]) == (True, 0)
    assert (report["verdict"]["grade"], report["reasons"], report["attributions"]) == ("fair", None, None)
    assert not {"reliance", "interactions", "rules_broken"} & set(report)
    assert (report["rules_checked"], "were not checked" in vendor.warnings[0]) == (0, True)
    assert vendor.warnings[0] in report["verdict"]["summary"]
    assert any("The tree uses home, which is prohibited" in text for text in report["verdict"]["findings"])


@pytest.mark.parametrize("metric", ["rules_broken.count", "reliance.home.share", "reasons.leading.contradicted"])
def test_what_was_not_checked_passes_no_gate(vendor, metric):
    result = judge(Gate.parse({"checks": [{"metric": metric, "max": 1}]}), vendor.fidelity)

    assert not result["passed"]
    assert "no model file" in result["checks"][0]["detail"]


def test_an_explanation_holds_the_tree_against_the_production_score(vendor):
    row = samples.ROW | {"debt": 0.95, "age": 25, "region": "north"}

    same, other, unknown = pickle.loads(pickle.dumps(vendor)).explain([row] * 3, production_scores=[0.9, 0.0, None])

    assert [one["agrees"] for one in (same, other, unknown)] == [True, False, None]
    assert (same["reasons_for"], same["reason_features"][0], other["reasons_for"]) == ("default", "debt", "repaid")
    assert other["reasons"][0].startswith("The tree disagrees")
    assert any("production score" in warning for warning in unknown["warnings"])
    for one in (same, other, unknown):
        assert (one["black_box"], one["attributions"], one["reason_codes"]) == (None, None, [])
        assert "not checked against the model" in one["warnings"][0]
    with pytest.raises(DataError, match="no model file"):
        vendor.explain([row], counterfactuals={"target": "repaid", "mutable": {"debt": {}}})


THIRDS = {"a": (RISK / 2).round(2), "b": (RISK / 2).round(2), "c": (1 - RISK).round(2)}


@pytest.mark.parametrize(
    ("scores", "config", "task", "classes", "last"),
    [
        ({"points": 600 + 50 * POINTS}, {}, "regression", None, 600 + 50 * POINTS),
        ({"risk": RISK}, {}, "regression", None, RISK),
        ({"risk": RISK}, {"cutoff": 0.3}, "binary", [0, 1], RISK),
        ({"good": 1 - RISK, "bad": RISK}, {}, "binary", ["good", "bad"], RISK),
        ({"good": 1 - RISK, "bad": RISK}, {"classes": ["bad", "good"]}, "binary", ["bad", "good"], 1 - RISK),
        ({"logit": POINTS}, {"reading": "positive_logit"}, "binary", [0, 1], RISK),
        (THIRDS, {}, "multiclass", ["a", "b", "c"], 1 - RISK),
        ({"one": POINTS, "two": 3 * RISK}, {}, "multi_output", None, 3 * RISK),
        ({"said": np.where(RISK > 0.5, "yes", "no")}, {"reading": "labels"}, "binary", ["no", "yes"], RISK > 0.5),
    ],
)
def test_each_kind_of_score_is_read(scores, config, task, classes, last):
    result = scored(config | {"holdout": 0}, **scores)

    assert (result.tree.task, result.tree.classes, result.tree.feature_names) == (task, classes, list(FEATURES))
    read = np.array(result.fidelity["scatter"]["black_box"])[:, -1]
    assert np.sort(read) == pytest.approx(np.sort(last.astype(float)), abs=0.015)


def spoiled(values, cell):
    return [*values[:6], cell, *values[7:]]


@pytest.mark.parametrize(
    ("scores", "config", "error", "words"),
    [
        ({"risk": spoiled(RISK, None)}, {}, DataError, r"In row \d+, column 'risk': the score is blank"),
        ({"risk": spoiled(RISK, "no hit")}, {}, DataError, "column 'risk': 'no hit'"),
        ({"risk": spoiled(RISK, 999)}, {"classes": CLASSES}, DataError, "999 is not a probability"),
        ({"good": 1 - RISK, "bad": spoiled(RISK, 1)}, {}, DataError, "the probabilities add up to"),
        ({"a": RISK / 2, "b": RISK / 3}, {}, DataError, "a column for every class"),
        ({"risk": RISK}, {"reading": "probabilities"}, ConfigError, "one score column for each class"),
        ({"risk": RISK}, {"inputs": {"x": ["age", "risk"]}}, ConfigError, "holds the model's scores"),
        ({"risk": RISK}, {"target": "risk"}, ConfigError, "holds the model's scores"),
        ({"risk": RISK}, {"proxy_rows": 100}, ConfigError, "needs a model to ask"),
    ],
)
def test_scores_that_cannot_be_right_are_refused(scores, config, error, words):
    with pytest.raises(error, match=words):
        scored(config, **scores)


def test_a_gate_can_tell_kept_rules_from_none():
    gate = Gate.parse({"checks": [{"metric": "rules_broken.count", "max": 0}, {"metric": "rules_checked", "min": 1}]})

    results = [
        distill(samples.loan_score, FEATURES, proxy_rows=0, prohibited=names, **QUICK) for names in (["region"], None)
    ]

    assert [judge(gate, result.fidelity)["passed"] for result in results] == [True, False]


def test_it_takes_a_model_or_scores():
    with pytest.raises(ModelError, match="score_columns"):
        distill(None, FEATURES)
    with pytest.raises(ConfigError, match="both a model"):
        distill(samples.loan_score, FEATURES, score_columns=["age"])
    with pytest.raises(ConfigError, match="The nearest name is 'risk'"):
        distill(None, FEATURES.assign(risk=RISK), score_columns=["rsk"])


def test_columns_that_were_worked_out_from_the_score_are_asked_about():
    table = FEATURES.assign(risk=RISK, decision=np.where(RISK > 0.6, "no", "yes"), points=(600 - 50 * POINTS).round())

    with pytest.raises(ConfigError) as raised:
        distill(None, table, score_columns=["risk"], **QUICK)

    assert (raised.value.code, pasted_configs(str(raised.value))) == (
        "needs_hint",
        [{"inputs": {"input": list(FEATURES)}}],
    )


@pytest.mark.parametrize("named", [{}, {"prohibited": ["sex"], "categorical": ["sex"]}])
def test_a_column_for_groups_is_a_feature_only_if_the_scores_depend_on_it(named):
    table = samples.loan_table(800)
    noise = np.random.default_rng(0).normal(size=len(table))
    table["sex"] = np.where(table["income"].rank(pct=True) + 0.2 * noise > 0.5, "m", "f")

    result = distill(
        data=table.assign(points=samples.loan_score(table)),
        score_columns=["points"],
        group_by=["sex", "home"],
        **QUICK | named,
    )

    assert result.tree.feature_names == ["age", "income", "debt", "home", "region"]
    assert len(result.fidelity["groups"]) == 2
