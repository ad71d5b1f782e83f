"""What the report says of the black box itself, against formulas whose answers are known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.support.versions import CLASSES, as_probabilities, quickly, table, version_of
from treestill import ConfigError, Limits
from treestill._diff.diffing import diff
from treestill._gate.gate import Gate, judge
from treestill._report.verdict import reliance_findings

FRAME = table().assign(unread=1.0)


def formula(rows):
    return 3 * rows["a"] + rows["b"] + 2 * rows["a"] * rows["c"]


@cache
def without_b(proxy_rows):
    rules = {"prohibited": ["B", "kind"], "expected_directions": {"a": "up", "b": "up", "c": "up"}}
    return quickly(formula, FRAME, split_features=["a", "c"], leaf_features=["a", "c"], proxy_rows=proxy_rows, **rules)


def reliance_of(report):
    return {entry["feature"]: entry for entry in report["reliance"]}


def test_shares_are_of_the_black_boxs_shapley_values_whatever_the_tree_uses():
    report = without_b(8000).fidelity
    a, b, c = FRAME["a"], FRAME["b"], FRAME["c"]
    exact = pd.Series({"a": (3 * a + a * c).abs().mean(), "b": b.abs().mean(), "c": (a * c).abs().mean()})
    shares = {name: entry["share"] for name, entry in reliance_of(report).items()}
    assert shares == pytest.approx({**exact / exact.sum(), "kind": 0, "unread": 0}, abs=0.025)
    assert list(shares)[:3] == ["a", "b", "c"]


@pytest.mark.parametrize("proxy_rows", [8000, 0])
def test_a_feature_that_the_tree_omits_is_a_finding_and_its_curves_part(proxy_rows):
    report = without_b(proxy_rows).fidelity
    entry = reliance_of(report)["b"]
    assert (entry["in_tree"], reliance_of(report)["a"]["in_tree"]) == (False, True)
    assert any(text.startswith("The tree omits b (") for text in report["verdict"]["findings"])
    curve = entry["curve"]
    assert np.diff(np.ravel(curve["black_box"])) == pytest.approx(np.diff(curve["values"]))
    assert np.ptp(curve["surrogate"]) == 0


def test_only_the_real_interaction_is_listed_with_its_share_of_the_variance():
    (pair,) = without_b(0).fidelity["interactions"]
    assert (sorted(pair["features"]), pair["strength"]) == (["a", "c"], pytest.approx(4 / 34, abs=0.03))


def test_each_breach_has_a_row_that_shows_it_and_fails_a_gate():
    report = without_b(0).fidelity
    broken = report["rules_broken"]
    assert [(rule["feature"], rule["rule"]) for rule in broken] == [("b", "prohibited"), ("c", "expected_directions")]
    assert broken[1]["share"] == pytest.approx(0.5, abs=0.1)
    for rule in broken:
        example = rule["example"]
        rows = FRAME.iloc[[example["row"] - 1] * 2].assign(**{rule["feature"]: example["values"]})
        assert np.ravel(example["outputs"]) == pytest.approx(formula(rows).to_numpy())
    checks = [{"metric": "rules_broken.count", "max": 0}, {"metric": "reliance.b.share", "max": 0.01}]
    results = judge(Gate.parse({"checks": checks}), report)["checks"]
    assert ([result["status"] for result in results], results[0]["value"]) == (["failed", "failed"], 2)
    earlier = {name: part for name, part in report.items() if name not in ("rules_broken", "reliance")}
    assert [result["value"] for result in judge(Gate.parse({"checks": checks}), earlier)["checks"]] == [None, None]


def test_a_prohibited_level_that_one_row_has_is_still_found():
    frame = table(400)
    frame.loc[3, "kind"] = "w"
    result = quickly(
        lambda rows: rows["a"] + (rows["kind"] == "w") * (rows["b"] > 0.9), frame, prohibited="kind", proxy_rows=0
    )
    assert [rule["example"]["values"][1] for rule in result.fidelity["rules_broken"]] == ["w"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"prohibited": ["kindd"]}, "'kindd', which is not a column"),
        ({"expected_directions": {"kind": "up"}}, "has no order"),
        ({"expected_directions": {"a": "sideways"}}, "'up' or 'down'"),
    ],
)
def test_a_rule_that_cannot_be_checked_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        quickly(formula, table(60), **config)


def test_a_one_hot_set_is_one_feature_and_flips_are_counted():
    frame = pd.get_dummies(table(), columns=["kind"], dtype=float)
    model = as_probabilities(lambda rows: 6 * rows["kind_x"] - 3 + rows["a"])
    reliance = reliance_of(quickly(model, frame, classes=CLASSES, proxy_rows=0).fidelity)
    assert (reliance["kind"]["flipped"], reliance["a"]["flipped"]) == (pytest.approx(4 / 9, abs=0.04), 0)
    assert sorted(reliance["kind"]["curve"]["values"]) == ["x", "y", "z"]


def test_a_diff_says_how_reliance_changed_and_which_way_decisions_went():
    before, after = (
        version_of(as_probabilities(lambda rows, k=k: rows["a"] + k * (rows["b"] + 1)), classes=CLASSES, proxy_rows=0)
        for k in (0, 1)
    )
    found = diff(before, after, table(600, seed=2), Limits())
    change = reliance_of(found)["b"]
    assert (change["before"], change["flipped_before"], change["after"]) == (0, 0, pytest.approx(0.5, abs=0.05))
    summary, flips = " ".join(found["summary"]), found["black_box"]["flips"]
    assert f"{flips[0][1]} from 'repaid' to 'default'." in summary
    assert "the probability of 'default' rose" in summary
    assert "relies more on b (0.0% to" in summary


def test_an_example_does_not_tell_the_rows_own_value():
    for seed in range(4):
        model = lambda rows: rows["a"] + (rows["kind"] == "x") - (rows["kind"] == "y")  # noqa: E731
        (rule,) = quickly(model, table(100, seed), prohibited="kind", proxy_rows=0).fidelity["rules_broken"]
        assert rule["example"]["values"] == ["y", "x"]


def test_a_prohibited_one_hot_column_is_not_blamed_for_its_set():
    frame = pd.get_dummies(table(200), dtype=float)
    result = quickly(lambda rows: rows["a"] + rows["kind_x"], frame, prohibited="kind_y", proxy_rows=0)
    assert "relies on the one-hot set of kind_y" in result.fidelity["rules_broken"][0]["detail"]


def test_an_interaction_of_correlated_features_is_at_most_all_of_the_variance():
    frame = table(300).assign(c=lambda rows: rows["a"] + rows["c"] / 50)
    (pair,) = quickly(lambda rows: (rows["a"] - rows["c"]) ** 2, frame, proxy_rows=0).fidelity["interactions"]
    assert 0.5 < pair["strength"] <= 1


def test_a_slight_use_gets_a_slight_share_and_not_the_proxys_error():
    result = quickly(lambda rows: 100 * rows["a"] + 30 * np.sin(9 * rows["b"]) + rows["c"] / 20, table(500))
    assert 0 < reliance_of(result.fidelity)["c"]["share"] < 0.002


def test_many_small_omissions_add_up():
    omitted = [{"feature": name, "share": 0.08, "flipped": None, "in_tree": False} for name in "abcdef"]
    assert [finding.allows for finding in reliance_findings(omitted[:2], ())] == ["good"]
    (finding,) = reliance_findings(omitted, ())
    assert (finding.allows, "48% of its reliance in all" in finding.text) == ("fair", True)
