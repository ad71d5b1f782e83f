import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.blackbox.models import REPORTED, reported_files
from tests.support import samples
from tests.support.samples import QUICK, ROW
from treestill import DataError, distill

TABLE = samples.loan_table()
FREE = {"age": {}, "income": {}, "debt": {}, "home": {}}


@cache
def distilled(task="binary"):
    return distill(samples.loan_model(task), TABLE, **QUICK)


def offers(row, target, mutable, task="binary", **more):
    asked = {"target": target, "mutable": mutable, **more}
    return distilled(task).explain([row], calls=0, counterfactuals=asked)[0]["counterfactuals"]


def changed(row, offer):
    return row | {change["feature"]: change["to"] for change in offer["changes"]}


def test_each_offer_is_the_smallest_valid_change_of_its_feature():
    found = offers(ROW, "repaid", FREE, count=4)
    assert [len(offer["changes"]) for offer in found[:3]] == [1, 1, 1]
    assert found[0]["changes"] == [{"feature": "age", "from": 37, "to": 40}]
    lone = {offer["changes"][0]["feature"]: offer["changes"][0]["to"] for offer in found if len(offer["changes"]) == 1}
    assert lone["debt"] == 0.083
    assert lone["income"] == pytest.approx(100, abs=0.11)
    for offer in found:
        assert offer["black_box"]["label"] == "repaid"
        assert offer["black_box"]["output"][1] == pytest.approx(
            1 / (1 + np.exp(-samples.loan_score(changed(ROW, offer)))), abs=1e-5
        )


def test_one_change_is_found_wherever_one_is_enough():
    rows = [row for row in samples.loan_rows(60) if samples.loan_score(row) > 0]
    ends = {"debt": TABLE["debt"].min(), "income": TABLE["income"].max()}
    for row in rows:
        found = offers(row, "repaid", {"debt": {}, "income": {}}, count=1)
        is_one_enough = any(samples.loan_score(row | {name: end}) < 0 for name, end in ends.items())
        assert [len(offer["changes"]) for offer in found] == [1 if is_one_enough else 2]


def test_limits_are_kept_and_finding_none_is_an_answer():
    limits = {"income": {"max": 70}, "debt": {"min": 0.3, "direction": "down"}, "home": {"levels": ["own"]}}
    found = offers(ROW, "repaid", limits)
    assert found
    for offer in found:
        row = changed(ROW, offer)
        assert (len(offer["changes"]), row["age"], row["home"]) == (2, 37, "own")
        assert row["income"] <= 70 and 0.3 <= row["debt"] <= 0.4
        assert -0.01 < samples.loan_score(row) <= 1e-6
    assert offers(ROW, "repaid", {"debt": {"direction": "up"}, "age": {"max": 39}}) == []
    assert offers(ROW, "default", FREE) == []


def test_a_regressor_is_brought_within_bounds():
    [offer] = offers(ROW, {"min": 1.5, "max": 1.6}, {"debt": {}}, "regression")
    assert 1.5 <= samples.loan_score(changed(ROW, offer)) + 1e-6 < 1.51


def test_groups_stay_valid():
    frame = pd.get_dummies(TABLE[["income", "home"]]).assign(doubled=lambda rows: 2 * rows["income"])
    groups = {"home": ["home_other", "home_own", "home_rent"], "money": ["income", "doubled"]}
    result = distill(lambda rows: 100 * rows["home_own"] + rows["doubled"], frame, feature_groups=groups, **QUICK)
    row = {"income": 20, "doubled": 40, "home_other": False, "home_own": False, "home_rent": True}

    def changes(mutable):
        [explanation] = result.explain([row], counterfactuals={"target": {"min": 130}, "mutable": mutable})
        return [
            {change["feature"]: change["to"] for change in offer["changes"]} for offer in explanation["counterfactuals"]
        ]

    assert changes({"home": {}}) == [{"home": "own"}]
    assert changes({"home_own": {}, "home_rent": {}}) == [{"home_own": True, "home_rent": False}]
    assert changes({"home_own": {}}) == changes({"doubled": {}}) == []
    [money] = changes({"money": {}})
    assert money["doubled"] == 2 * money["income"] >= 130


def reported(name):
    case = json.loads((REPORTED / name / "case.json").read_text())
    result = distill(*reported_files(name), **case["config"] | QUICK)
    return result.explain([case["instance"]], calls=0, counterfactuals=case["counterfactuals"])[0]


@pytest.mark.parametrize(
    ("name", "cause"), [("group-member", "'income' may not"), ("bounds-outside", "20100 to 119800")]
)
def test_a_request_that_rules_everything_out_is_told_why(name, cause):
    explanation = reported(name)
    assert explanation["counterfactuals"] == []
    assert any(cause in warning for warning in explanation["warnings"])


def test_only_codes_that_the_model_knows_are_offered():
    [offer] = reported("code-column")["counterfactuals"]
    assert int(offer["changes"][0]["to"]) in (140, 180, 200, 220, 260, 300)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"target": "approved"}, "no class 'approved'"),
        ({"target": {}}, "needs a min"),
        ({"mutable": {"incme": {}}}, "'incme' is not a feature. The nearest name is 'income'"),
        ({"mutable": {}}, "mutable"),
        ({"mutable": {"home": {"levels": ["boat"]}}}, "no level 'boat'"),
        ({"mutable": {"home": {"min": 1}}}, "not a number"),
        ({"mutable": {"debt": {"min": 1, "max": 0}}}, "min is above max"),
        ({"count": 99}, "count"),
    ],
)
def test_a_bad_request_names_its_cause(asked, words):
    with pytest.raises(DataError, match=words):
        distilled().explain([ROW], counterfactuals={"target": "repaid", "mutable": FREE} | asked)
