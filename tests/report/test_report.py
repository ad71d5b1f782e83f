import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from tests.support.samples import loan_model, loan_table
from tests.support.versions import CLASSES, KINDS, as_probabilities, curved, quickly, table, two_regimes
from treestill._entry.tree import frozen_of
from treestill._explain.released.format_1 import Format1


def by(key, entries):
    return {entry[key]: entry for entry in entries}


def test_a_faithful_tree_gets_a_good_verdict_and_true_reasons():
    report = quickly(two_regimes).fidelity
    assert (report["verdict"]["grade"], report["verdict"]["reliable"]) == ("good", True)
    assert report["reasons"]["leading"]["confirmed"] > 0.9 > 0.7 > report["reasons"]["random"]["confirmed"]
    assert not any(leaf["weak"] for leaf in report["leaves"])


@pytest.mark.parametrize("kind", ["regression", "binary"])
@pytest.mark.parametrize("holdout", [0.2, 0])
def test_a_deliberately_poor_tree_gets_a_poor_verdict(kind, holdout):
    model, config = KINDS[kind]
    verdict = quickly(model, max_leaves=2, leaf="constant", holdout=holdout, **config).fidelity["verdict"]
    assert (verdict["grade"], verdict["reliable"]) == ("poor", False)
    assert verdict["summary"].startswith("The tree should not be relied on")


def test_a_close_fit_through_a_proxy_is_poor_because_its_reasons_are_false():
    frame = table().assign(proxy=lambda rows: 2 * rows["a"])
    report = quickly(lambda rows: rows["a"], frame, split_features=["proxy"], leaf_features=["proxy"]).fidelity
    assert report["holdout"]["r2"] == pytest.approx(1)
    assert (report["reasons"]["leading"]["confirmed"], report["verdict"]["grade"]) == (0, "poor")
    assert "not true of the black box" in report["verdict"]["summary"]


def test_only_explanations_that_name_a_proxy_warn_of_it():
    frame, usable = table().assign(proxy=lambda rows: 2 * rows["a"]), ["proxy", "b"]
    result = quickly(lambda rows: rows["a"] + 2 * rows["b"], frame, split_features=usable, leaf_features=usable)
    trials = result.fidelity["reasons"]["by_feature"]
    assert [(trial["feature"], trial["doubtful"]) for trial in trials] == [("b", False), ("proxy", True)]
    assert result.fidelity["verdict"]["grade"] == "fair"
    explainer, row = (
        Format1(frozen_of(result.tree), result.fidelity),
        {"a": 0.4, "proxy": 0.8, "b": -0.5, "c": 0, "kind": "x"},
    )
    assert "names 'proxy'" in explainer.explain(row)["warnings"][0]
    assert explainer.explain(row, reasons_for="lower")["warnings"] == []


def test_a_model_that_gives_only_labels_is_not_condemned_for_seldom_moving():
    report = quickly(lambda rows: np.where(rows["a"] > 0.96, "rare", "usual"), table(5000), algorithm="cart").fidelity
    assert report["reasons"]["leading"]["confirmed"] < 0.5
    assert report["verdict"]["reliable"]


def test_high_agreement_does_not_hide_a_class_that_the_tree_misses():
    model = as_probabilities(lambda rows: 3 * rows["a"] - 3.2 + 1.2 * (np.sin(50 * rows["b"]) > 0.3))
    report = quickly(model, table(4000), classes=CLASSES, max_leaves=1).fidelity
    assert report["holdout"]["agreement"] > 0.9
    assert report["holdout"]["r2"] > 0.7
    assert report["verdict"]["grade"] == "poor"
    assert "labels 'default'" in report["verdict"]["summary"]


def test_each_leaf_is_measured_on_its_own_rows_and_only_the_weak_one_is_flagged():
    def model(rows):
        return 4 * (rows["a"] > 0.5) + (rows["a"] > 0.5) * 2 * np.sin(60 * rows["b"]) + 0.01 * np.sin(60 * rows["c"])

    unseen = table(800, seed=2)
    result = quickly(model, evaluation=unseen, max_leaves=2)
    errors = pd.Series(np.abs(result.tree.predict(unseen)[:, 0] - model(unseen))).groupby(result.tree.apply(unseen))
    calm, wild = leaves = result.fidelity["leaves"]
    assert {leaf["leaf"]: leaf["holdout"]["mae"] for leaf in leaves} == pytest.approx(errors.mean().to_dict())
    # The calm leaf explains none of its own tiny variance, which is no weakness.
    assert calm["holdout"]["r2"] < 0.1
    assert (calm["weak"], wild["weak"]) == (False, True)


def test_groups_come_from_a_column_that_the_model_never_sees():
    frame = loan_table(1500)
    frame["region"] = np.where(frame["age"] < 25, "campus", frame["region"])
    frame.loc[:99, "region"] = None
    report = quickly(loan_model("regression"), frame, max_leaves=1, group_by=["region", "income"]).fidelity
    regions, incomes = (by("value", grouping["groups"]) for grouping in report["groups"])
    assert list(regions) == ["campus", "north", "south", "(missing)"]
    assert len(incomes) == 5
    assert {sum(group["metrics"]["n"] for group in groups.values()) for groups in (regions, incomes)} == {300}


def test_numbered_groups_keep_their_numbers():
    report = quickly(loan_model(), loan_table(2000).assign(branch=np.arange(2000) % 20), group_by="branch").fidelity
    assert [group["value"] for group in report["groups"][0]["groups"]] == [str(number) for number in range(20)]


def test_a_number_that_the_tree_takes_for_an_amount_is_cut_into_bands():
    frame = loan_table(2000).query("age < 50")
    groups = quickly(loan_model(), frame, group_by="age").fidelity["groups"][0]["groups"]
    assert [group["value"].split()[0] for group in groups] == ["up", "over", "over", "over", "over"]


def test_a_weak_group_is_named_in_the_verdict():
    def model(rows):
        return two_regimes(rows) + (rows["kind"] == "z") * 1.2 * np.sin(60 * rows["c"])

    report = quickly(model, group_by="kind", max_leaves=2).fidelity
    assert [group["weak"] for group in report["groups"][0]["groups"]] == [False, False, True]
    assert "Fidelity is weak where kind is 'z'." in report["verdict"]["findings"]


def test_grouping_by_an_identifier_copies_none_into_the_report():
    frame = loan_table(200).assign(customer=[f"person-{index}" for index in range(200)])
    report = quickly(loan_model(), frame, group_by="customer").fidelity
    assert "person-" not in str(report)
    assert [(group["pooled"], group["metrics"]["n"]) for group in report["groups"][0]["groups"]] == [(True, 40)]


def test_a_real_split_recurs_and_splits_on_noise_do_not():
    steady = quickly(two_regimes, max_leaves=2, stability_runs=4).fidelity["stability"]
    assert (steady["runs"], steady["pairs"], steady["equal_leaf_pairs"], steady["max_leaves"]) == (4, 6, 6, 2)
    assert min(steady["rand_index"], steady["rand_index_equal_leaves"]) > 0.98
    assert [(split["feature"], split["recurrence"]) for split in steady["splits"]] == [("a", 1)]
    noise = quickly(lambda rows: np.sin(1e5 * rows["a"] * rows["b"]), gamma=0, max_leaves=6, stability_runs=4)
    assert noise.fidelity["stability"]["rand_index"] < 0.9
    assert min(split["recurrence"] for split in noise.fidelity["stability"]["splits"]) < 0.5


def test_cart_and_the_linear_challenger_equal_scikit_learn():
    def model(rows):
        return 3 * (rows["a"] > 0.2) + rows["b"] * (1 + rows["a"]) + np.sin(3 * rows["c"])

    frame, unseen = (rows.drop(columns="kind") for rows in (table(), table(500, seed=2)))
    result = quickly(model, frame, evaluation=unseen)
    challengers = by("name", result.fidelity["challengers"])
    cart = DecisionTreeRegressor(max_leaf_nodes=result.tree.n_leaves, min_samples_leaf=50)
    assert challengers["cart"]["leaves"] == result.tree.n_leaves
    for name, peer in (("cart", cart), ("linear", LinearRegression())):
        expected = r2_score(model(unseen), peer.fit(frame, model(frame)).predict(unseen))
        assert challengers[name]["metrics"]["r2"] == pytest.approx(expected, abs=0.005)


def test_each_challenger_captures_what_its_kind_can():
    report = quickly(lambda rows: 2 * np.abs(rows["c"]) + 2 * rows["a"] * rows["b"], table(3000)).fidelity
    r2 = {rival["name"]: rival["metrics"]["r2"] for rival in report["challengers"]}
    assert r2["linear"] < 0.05 < 0.3 < r2["additive"] < 0.55 < 0.95 < r2["interactions"]
    assert "interactions: a × b" in report["challengers"][-1]["description"]


def test_the_curve_shows_what_size_buys():
    report = quickly(curved, max_leaves=2).fidelity
    one, two, *_ = points = report["curve"]["points"]
    assert [point["leaves"] for point in points if point["chosen"]] == [2]
    assert one["r2"] < 0.3
    assert two["r2"] == report["holdout"]["r2"]
    assert any(
        text.startswith("With 2 leaves") for text in quickly(curved, max_leaves=1).fidelity["verdict"]["findings"]
    )


@pytest.mark.parametrize("kind", ["regression", "multiclass"])
def test_importance_is_the_mean_absolute_contribution_of_the_explanations(kind):
    unseen = table(200, seed=2)
    result = quickly(KINDS[kind][0], evaluation=unseen)
    expected = dict.fromkeys(unseen, 0.0)
    for explanation in result.tree.explain(unseen):
        for entry in explanation["contributions"]:
            expected[entry["feature"]] += np.abs(entry["effect"]).mean() / len(unseen)
    assert {entry["feature"]: entry["mean_effect"] for entry in result.fidelity["importance"]} == pytest.approx(
        expected
    )


@pytest.mark.parametrize("rows", [250, 2000])
def test_intervals_cover_nine_rows_in_ten_in_every_leaf(rows):
    unseen = table(600, seed=99)
    truth, covered = np.asarray(curved(unseen)), []
    for seed in range(10):
        result = quickly(curved, table(rows, seed), seed=seed, max_leaves=2)
        explainer = Format1(frozen_of(result.tree), result.fidelity)
        low, high = np.array([explainer.explain(row)["interval"][0] for row in unseen.to_dict("records")]).T
        covered.append((low <= truth) & (truth <= high))
    # The error is six times as large on one side, so one radius for both would fail this.
    for side in (unseen["a"] > 0, unseen["a"] <= 0):
        assert 0.86 <= np.array(covered)[:, side].mean() <= 0.95


def test_a_leaf_with_few_held_out_rows_pools_its_interval():
    result = quickly(lambda rows: curved(rows) + 30 * (rows["c"] > 0.92), max_leaves=3, evaluation=table(200, seed=2))
    leaves = result.fidelity["leaves"]
    assert [leaf["radius_pooled"] for leaf in leaves] == [leaf["holdout"]["n"] < 19 for leaf in leaves]
    assert [leaf["radius_rows"] for leaf in leaves if leaf["radius_pooled"]] == [200]
