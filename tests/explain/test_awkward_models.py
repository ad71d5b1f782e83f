"""Models and tables on which a reason, a code or an offer could be confidently wrong."""

import copy
import multiprocessing
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.support.versions import QUICK
from treestill import ConfigError, DataError, Limits, distill
from treestill._entry.result import sources_of
from treestill._entry.tree import frozen_of
from treestill._explain.codes import ReasonTable
from treestill._explain.explainer import Asked, Explainer, Oracle
from treestill._explain.replaying import replay
from treestill._tables.instances import InstanceReader

RNG = np.random.default_rng(0)
PLAN = RNG.choice(["basic", "plus", "pro"], 600)
PLANS = pd.DataFrame(
    {"income": RNG.integers(20, 120, 600), "term": RNG.choice([12, 36, 60], 600)}
    | {f"plan_{level}": (level == PLAN) * 1 for level in ("plus", "pro")}
)
ON_PLUS = {"income": 70, "term": 36, "plan_plus": 1, "plan_pro": 0}


def declines(score):
    risk = 1 / (1 + np.exp(-np.asarray(score, float)))
    return pd.DataFrame({"approve": 1 - risk, "decline": risk})


def by_plan(rows):
    return declines((rows.term - 40) / 10 - (rows.income - 70) / 30 + 3 * (rows.plan_plus + rows.plan_pro) - 2)


@cache
def plans(**config):
    return distill(by_plan, PLANS, **QUICK | config)


def coded(result, columns, **more):
    table = {"codes": [{"code": "P", "columns": columns, "text": "The plan", **more}]}
    return result.explain([ON_PLUS], reason_codes=table)[0]


@pytest.mark.parametrize(
    ("columns", "code"),
    [(["plan_pro"], "plan"), (["plan_plus"], "P"), (["plan"], "P"), (["plan_pro", "plan_plus"], "P")],
)
def test_a_levels_code_goes_only_to_rows_on_that_level(columns, code):
    assert coded(plans(), columns)["reason_codes"][0]["code"] == code


@pytest.mark.parametrize("config", [{}, {"proxy_rows": 0}])
def test_a_hidden_column_is_withheld_with_or_without_a_proxy(config):
    assert any("plan" in reason for reason in plans(**config).explain([ON_PLUS])[0]["reasons"])
    explanation = coded(plans(**config), ["plan_plus", "plan_pro"], disclose=False)
    assert explanation["needs_review"]
    assert not any("plan" in text for text in explanation["reasons"] + explanation["reason_features"])


def test_a_hidden_group_that_a_later_version_lacks_calls_for_review():
    result = plans()
    table = ReasonTable.parse({"codes": [{"code": "P", "columns": ["tariff"], "text": "Tariff", "disclose": False}]})
    tree, columns = frozen_of(result.tree), result.signature.columns
    for attributor in (sources_of(result).prepared.attributor, None):
        explainer = Explainer(tree, result.fidelity, columns, attributor)
        facts = explainer.facts(InstanceReader(columns, Limits()).read([ON_PLUS]), Asked(table=table), Oracle())
        [explanation] = explainer.format.wording(table).explanations(facts)
        assert "withheld" in explanation["review_causes"]
        assert any("hide 'tariff'" in text for text in explanation["warnings"])


INCOME = [{"code": "I", "columns": ["income"], "text": "Income is too low"}]


@pytest.mark.parametrize(("worded_for", "worded"), [(None, "decline"), ("approve", "approve")])
def test_a_codes_text_goes_only_to_the_class_that_it_argues_for(worded_for, worded):
    assert (by_plan(PLANS)["decline"] > 0.5).mean() < 0.5
    made = plans().explain(PLANS.head(80), reason_codes={"codes": INCOME, "worded_for": worded_for})
    texts = [(one["reasons_for"], code["text"]) for one in made for code in one["reason_codes"] if code["code"] == "I"]
    assert {label for label, _ in texts} == {"approve", "decline"}
    for label, text in texts:
        plain = text.startswith("income is ") and text.endswith(f"raises the probability of '{label}'")
        assert text == "Income is too low" if label == worded else plain
    with pytest.raises(ConfigError, match="worded_for 'denied'"):
        plans().explain([ON_PLUS], reason_codes={"codes": INCOME, "worded_for": "denied"})


def test_a_regressors_codes_say_which_way_they_act():
    result = distill(lambda rows: 200.0 - rows.income, PLANS, **QUICK)
    rows = [ON_PLUS | {"income": 25}, ON_PLUS | {"income": 115}]
    low, high = (one["reason_codes"][0]["text"] for one in result.explain(rows, reason_codes={"codes": INCOME}))
    assert low == "Income is too low" and high.endswith("which lowers the prediction")
    assert result.explain(rows)[0]["reason_codes"][0]["text"].endswith("which raises the prediction")


def test_every_decision_has_a_reason_or_a_review():
    made = plans(cutoff=0.05).explain(PLANS.head(200))
    bare = [one for one in made if not one["reason_codes"]]
    assert bare and all(one["review_causes"] == ["no_reason"] for one in bare)
    assert sum(one["needs_review"] for one in made) == len(bare)


@pytest.mark.parametrize("config", [{}, {"proxy_rows": 0}])
def test_a_row_that_the_model_cannot_take_gets_no_reasons(config):
    def model(rows):
        if (rows.income < 0).any():
            raise ValueError("Negative")
        return by_plan(rows)

    result = distill(model, PLANS, **QUICK | config)
    rows = [ON_PLUS | {"income": None}, ON_PLUS, ON_PLUS | {"income": -1}]
    for asked in ({}, {"reasons_for": "decline"}):
        blank, fine, failed = result.explain(rows, **asked)
        assert fine["reason_features"]
        for row, one in ((rows[0], blank), (rows[2], failed)):
            assert (one["reasons"], one["reason_codes"], one["attributions"]) == ([], [], None)
            assert (one["needs_review"], one["review_causes"]) == (True, ["unanswered"])
            stored = one | {"instance": row, "tree_sha256": result.tree.sha256}
            assert replay(stored, frozen_of(result.tree), result.fidelity, result.signature.columns)["mismatches"] == []


def test_a_groups_offer_is_no_persons_cells():
    rows = pd.DataFrame(np.random.default_rng(3).normal(50, 10, (400, 2)).round(2), columns=["pay", "rent"])
    result = distill(lambda rows: rows.pay - rows.rent, rows, **QUICK, feature_groups={"money": ["pay", "rent"]})
    wish = {"target": {"min": 12}, "mutable": {"money": {}}}
    made = result.explain(rows[rows.pay < rows.rent].head(10), counterfactuals=wish)
    offers = {tuple(change["to"] for change in one["counterfactuals"][0]["changes"]) for one in made}
    assert len(offers) > 1 and not offers & set(rows.itertuples(index=False))


def offered(row, mutable):
    found = plans().explain([row], counterfactuals={"target": "approve", "mutable": mutable})[0]["counterfactuals"]
    return [change["to"] for offer in found for change in offer["changes"]]


def test_offers_keep_to_the_values_that_a_column_has_or_is_allowed():
    assert offered(ON_PLUS | {"term": 60}, {"term": {}}) == [12]
    assert offered(ON_PLUS, {"income": {"levels": [50, 115]}}) == [115]
    assert offered(ON_PLUS, {"plan": {}}) == ["none of plus, pro"]


def test_a_group_with_an_identifier_is_never_offered():
    rows = PLANS[["income"]].assign(email=[f"person{index}@example.org" for index in range(600)])
    result = distill(lambda rows: rows.income * 1.0, rows, **QUICK, feature_groups={"who": ["email", "income"]})
    with pytest.raises(DataError, match="identifiers"):
        result.explain(rows.head(1), counterfactuals={"target": {"min": 100}, "mutable": {"who": {}}})


def test_a_rule_that_the_proxy_never_saw_gets_calls_whatever_the_budget():
    rows = pd.DataFrame(np.random.default_rng(1).random((600, 4)).round(3), columns=list("abcd"))
    result = distill(lambda rows: 2 * rows.a + 9 * (rows[list("bcd")] > 0.99).all(axis=1), rows, **QUICK)
    rare = {"a": 0.5, "b": 0.995, "c": 0.995, "d": 0.995}
    truth = {"a": 2 * (0.5 - rows.a.mean()), "b": 3, "c": 3, "d": 3}
    [alone] = result.explain([rare], calls=0)
    for entry in alone["attributions"]["effects"]:
        assert abs(entry["effect"][0] - truth[entry["feature"]]) < 1.96 * entry["error"][0] < 12
    assert alone["attributions"]["calls"] > 0

    [walked] = result.explain([rare], calls=4096)
    assert {entry["feature"]: entry["effect"][0] for entry in walked["attributions"]["effects"]} == pytest.approx(
        truth, abs=0.5
    )
    for row, score, is_doubted in [(rare | {"a": 0.9}, 10.8, True), (rare | {"a": 0.9, "b": 0.1}, 1.8, False)]:
        [unasked] = result.explain([row], black_box=False, production_scores=[score])
        assert unasked["review_causes"] == ["unaccounted"] * is_doubted
        assert unasked["reason_codes"][0]["certain"] != is_doubted


def test_mixtures_that_the_model_cannot_take_are_owned_up_to():
    rows = pd.DataFrame(np.random.default_rng(2).random((400, 2)), columns=["low", "other"])
    rows["high"] = rows.low + 0.3
    result = distill(lambda rows: (rows.high + rows.other).where(rows.high > rows.low), rows, **QUICK)
    for warnings in (result.warnings, result.explain(rows.head(1))[0]["warnings"]):
        assert any("no finite output" in text and "feature_groups" in text for text in warnings)


class Locked:
    def __init__(self):
        self.lock = multiprocessing.Lock()

    def __call__(self, rows):
        return by_plan(rows)


def test_a_callable_is_left_out_of_a_pickle_but_not_of_a_copy():
    result = distill(Locked(), PLANS, **QUICK)
    assert pickle.loads(pickle.dumps(result)).explain([ON_PLUS])[0]["black_box"] is None
    assert copy.deepcopy(result).explain([ON_PLUS]) == result.explain([ON_PLUS])
