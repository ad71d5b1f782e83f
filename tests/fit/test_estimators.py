"""The estimators as scikit-learn users meet them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests.fit.mixed_rows import mixed_frame, outputs_for
from treestill import (
    AdditiveTreeClassifier,
    AdditiveTreeRegressor,
    ConfigError,
    DataError,
    ModelTreeClassifier,
    ModelTreeRegressor,
)

FRAME = mixed_frame(400)
Y = outputs_for(FRAME, "regression")[:, 0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        ModelTreeRegressor(),
        ModelTreeClassifier(),
        AdditiveTreeRegressor(),
        AdditiveTreeClassifier(),
        ModelTreeRegressor("mob", leaf="gam", min_samples_leaf=5),
        ModelTreeRegressor("slim", leaf="polynomial", pruning="cost_complexity", min_samples_leaf=10, max_depth=2),
        ModelTreeClassifier("guide", leaf="lasso", min_samples_leaf=5),
        ModelTreeClassifier("ctree", leaf="ridge", min_samples_leaf=5),
    ],
    ids=lambda estimator: f"{type(estimator).__name__}-{getattr(estimator, 'algorithm', '')}",
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


def test_a_grid_search_over_a_pipeline_finds_the_interaction():
    x = np.random.default_rng(0).uniform(-1, 1, (600, 3))
    grid = {"modeltreeregressor__algorithm": ["mob", "guide"], "modeltreeregressor__max_depth": np.array([0, 2])}
    search = GridSearchCV(make_pipeline(StandardScaler(), ModelTreeRegressor()), grid, cv=3, error_score="raise")
    search.fit(x, x[:, 0] * x[:, 1])
    assert search.best_params_["modeltreeregressor__max_depth"] == 2
    assert search.best_score_ > 0.8


def test_every_way_to_hold_the_same_table_gives_the_same_predictions():
    model = ModelTreeRegressor("slim")
    expected = model.fit(FRAME, Y).predict(FRAME)
    assert model.tree_.n_leaves > 1
    for table in (
        FRAME.convert_dtypes(),
        FRAME.astype(object),
        FRAME.astype({"home": "category"}).set_axis(range(400, 0, -1)),
        FRAME.set_axis(range(7), axis=1),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
    ):
        assert model.fit(table, Y).predict(table) == pytest.approx(expected)


def test_columns_of_an_array_are_named_by_position():
    x = np.random.default_rng(0).integers(0, 4, (400, 3))
    y = np.isin(x[:, 2], [0, 3]) * x[:, 0]
    model = ModelTreeRegressor("mob", categorical=[2], split_features=["x2"], leaf_features=[0]).fit(x, y)
    assert model.tree_.to_dict()["nodes"][0]["split"]["left_levels"] == ["0", "3"]
    assert model.predict(x.astype(float)) == pytest.approx(y)


@pytest.mark.parametrize("pair", [("no", "yes"), (0, 1), (False, True), (-1.0, 2.0), (1, 2**60)])
@pytest.mark.parametrize("model", [ModelTreeClassifier("cart"), AdditiveTreeClassifier()], ids=["cart", "additive"])
def test_labels_come_back_as_they_were_given(model, pair):
    labels = np.array(pair)[(FRAME.age > 0).astype(int)]
    predicted = model.fit(FRAME, pd.Series(labels)).predict(FRAME)
    assert predicted.tolist() == labels.tolist()
    assert len(json.loads(model.tree_.to_json())["classes"]) == 2


def test_the_cutoff_decides_between_two_classes():
    model = ModelTreeClassifier("slim", cutoff=0.8).fit(FRAME, Y > 0)
    assert (model.predict(FRAME) == (model.predict_proba(FRAME)[:, 1] > 0.8)).all()
    assert (model.predict(FRAME) != (model.predict_proba(FRAME)[:, 1] > 0.5)).any()


def test_explanations_match_predictions_after_pickling():
    model = pickle.loads(pickle.dumps(ModelTreeRegressor("ctree").fit(FRAME, pd.Series(Y, name="price"))))
    explanations = model.explain(FRAME[:20])
    assert [entry["surrogate"]["output"][0] for entry in explanations] == pytest.approx(model.predict(FRAME[:20]))
    assert [entry["leaf"] for entry in explanations] == model.apply(FRAME[:20]).tolist()
    assert model.tree_.to_dict()["outputs"] == ["price"]


@pytest.mark.parametrize(
    ("table", "settings", "error", "message"),
    [
        (FRAME.assign(day=pd.Timestamp("2020-01-01")), {}, DataError, "'day' holds datetime"),
        (FRAME.assign(debt=np.inf), {}, DataError, "'debt' holds inf"),
        (FRAME, {"split_features": ["agee"]}, ConfigError, "'agee'"),
        (FRAME, {"categorical": [9]}, ConfigError, "column 9"),
        (FRAME, {"algorithm": "c4.5"}, ConfigError, "algorithm"),
        (FRAME[:10], {}, ValueError, "inconsistent numbers"),
    ],
)
def test_bad_input_is_named(table, settings, error, message):
    with pytest.raises(error, match=message):
        ModelTreeRegressor(**settings).fit(table, Y)


def test_columns_in_another_order_are_refused():
    model = ModelTreeRegressor("slim").fit(FRAME, Y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[FRAME.columns[::-1]])


def test_a_failed_refit_leaves_no_stale_tree():
    model = ModelTreeClassifier("cart").fit(FRAME, Y > 0)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(FRAME, ["a", "b"])
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(FRAME)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("spread", [0.3, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_separable_classes_keep_their_terms(classes, spread, seed):
    rows, labels = make_blobs(240, centers=[[0, 0], [4, 1], [1, 5]][:classes], cluster_std=spread, random_state=seed)
    assert ModelTreeClassifier().fit(rows, labels).score(rows, labels) > 0.92
