"""MOB and CTree where partykit's cases do not reach: classes, several outputs, gaps, many levels, many columns."""

import numpy as np
import pandas as pd
import pytest

from tests.fit.mixed_rows import nodes_of
from treestill import ModelTreeClassifier, ModelTreeRegressor

pytestmark = pytest.mark.parametrize("algorithm", ["mob", "ctree"])


def table(rows=800, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=["x", "z", "w"]), random.normal(0, 0.3, rows)


def root_of(algorithm, frame, y, estimator=ModelTreeRegressor, **settings):
    return nodes_of(estimator(algorithm, max_depth=1, **settings).fit(frame, y))[0]


@pytest.mark.parametrize("task", ["one output", "three outputs", "classes"])
def test_without_an_interaction_about_alpha_of_the_trees_split(algorithm, task):
    splits = 0
    for seed in range(150):
        frame, noise = table(400, seed)
        random = np.random.default_rng(seed + 1000)
        y = {
            "one output": frame.x + noise,
            "three outputs": frame.to_numpy() + random.normal(size=(400, 3)),
            "classes": random.integers(0, 3, 400),
        }[task]
        frame["gappy"] = np.where(random.random(400) < 0.3, np.nan, random.random(400))
        frame["kind"] = random.choice(list("abc"), 400)
        estimator = ModelTreeClassifier if task == "classes" else ModelTreeRegressor
        roles = {"leaf_features": ["x", "z", "w"], "split_features": ["gappy", "kind"]}
        splits += "split" in root_of(algorithm, frame, y, estimator, alpha=0.1, **roles)
    assert 4 <= splits <= 26


def test_a_node_keeps_its_evidence_whether_it_splits_or_not(algorithm):
    frame, noise = table()
    model = ModelTreeRegressor(algorithm, alpha=0.001).fit(frame, frame.x * np.sign(frame.z) + noise)
    tested = [node for node in nodes_of(model) if node["n"] >= 100]
    assert len(tested) >= 3
    for node in tested:
        evidence = node["evidence"]
        assert evidence["p_value"] == min(test["p_value"] for test in evidence["tests"])
        assert evidence.get("stop") == (None if evidence["p_value"] < 0.001 else "alpha")
        assert ("split" in node) == (evidence.get("gain", 0) > 0)


def test_a_small_second_output_is_heard(algorithm):
    frame, noise = table()
    y = np.column_stack([1e6 * noise, frame.x * np.sign(frame.z)])
    root = root_of(algorithm, frame, y, leaf_features=["x"], split_features=["z", "w"])
    assert root["split"]["feature"] == "z"


def test_classes_split_where_their_rule_changes(algorithm):
    frame, _ = table()
    labels = np.digitize(frame.x * np.sign(frame.z), [-0.3, 0.3])
    root = root_of(algorithm, frame, labels, ModelTreeClassifier, leaf_features=["x"], split_features=["z", "w"])
    assert (root["split"]["feature"], root["split"]["threshold"]) == ("z", pytest.approx(0, abs=0.05))


@pytest.mark.parametrize(("side", "sign"), [("left", -1), ("right", 1)])
def test_missing_values_join_the_side_that_they_resemble(algorithm, side, sign):
    frame, noise = table()
    frame.loc[::5, "z"] = np.nan
    y = frame.x * np.sign(frame.z).fillna(sign) + noise
    split = root_of(algorithm, frame, y, leaf_features=["x"], split_features=["z", "w"])["split"]
    assert split == {"feature": "z", "threshold": pytest.approx(0, abs=0.05), "missing": side}


def test_being_missing_can_be_the_split(algorithm):
    frame, noise = table()
    frame["z"] = np.where(frame.z > 0.4, np.nan, 1.0)
    y = frame.x * np.where(frame.z.isna(), 1, -1) + noise
    model = ModelTreeRegressor(algorithm, max_depth=1, split_features=["z", "w"]).fit(frame, y)
    assert ((model.apply(frame) == 2) == frame.z.isna()).all()


@pytest.mark.parametrize("leaf_features", [["x"], None], ids=["only splitting", "modelling too"])
def test_sixty_levels_are_parted_by_their_slopes(algorithm, leaf_features):
    frame, noise = table(4000)
    codes = np.arange(4000) % 60
    frame["shop"] = [f"s{code:02}" for code in codes]
    y = frame.x * np.where(codes % 3, 1, -1) + noise
    split = root_of(algorithm, frame, y, leaf_features=leaf_features, split_features=["z", "shop"])["split"]
    assert split["left_levels"] == [f"s{code:02}" for code in range(0, 60, 3)]


def test_many_levels_that_only_shift_the_output_give_even_p_values(algorithm):
    p_values = []
    for seed in range(40):
        frame, noise = table(1500, seed)
        frame["shop"] = np.arange(1500) % 30
        root = root_of(algorithm, frame, frame.x + frame.shop + noise, categorical=["shop"], split_features=["shop"])
        p_values.append(root["evidence"]["p_value"])
    assert 0.35 < np.mean(p_values) < 0.7


def test_a_hundred_design_columns_split_only_when_they_should(algorithm):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (3000, 100))
    y = x.sum(axis=1) + random.normal(0, 0.3, 3000)
    assert root_of(algorithm, x, y)["evidence"]["stop"] == "alpha"
    assert root_of(algorithm, x, y + 2 * x[:, :5].sum(axis=1) * (x[:, 77] > 0))["split"]["feature"] == "x77"
