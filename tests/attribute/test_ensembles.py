"""Attributions that are read from a model's own trees, against enumeration on the runtime."""

import itertools
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.ensemble import RandomForestRegressor as Forest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from treestill import distill
from treestill._attribute.stored import dump_attributor, load_attributor
from treestill._entry.result import sources_of
from treestill._entry.tree import frozen_of
from treestill._explain.replaying import replay

QUICK = {"algorithm": "cart", "max_leaves": 2, "stability_runs": 0, "holdout": 0}


def table(count, seed):
    random = np.random.default_rng(seed)
    numbers = {
        "pay": random.lognormal(4, 0.5, count),
        "debt": random.random(count),
        "code": random.integers(0, 4, count),
    }
    rows = pd.DataFrame(numbers).astype("float32").assign(home=random.choice(["own", "rent", "other"], count))
    return rows.assign(debt=rows["debt"].mask(random.random(count) < 0.1))


REFERENCE = table(300, 0)
SCORE = (
    (REFERENCE["pay"] / 40) * (REFERENCE["home"] == "rent") + 2 * REFERENCE["debt"].fillna(1) - REFERENCE["code"] % 2
)
NEW = table(4, 1).astype({"pay": float})
ODD = pd.concat([NEW, NEW.head(1).assign(pay=np.nan, home="boat"), NEW.tail(1).assign(pay=900.0, code=7.0)])
TWO, THREE = SCORE > 1.2, np.digitize(SCORE, [0.5, 1.8])
SMALL = {"n_estimators": 12, "random_state": 0}
MODELS = {
    "boosted": (GradientBoostingRegressor(**SMALL, max_depth=4), SCORE),
    "two outputs": (Forest(**SMALL, max_depth=6), np.column_stack([SCORE, 100 * SCORE**2])),
    "forest": (RandomForestClassifier(**SMALL), THREE),
    "binary forest": (RandomForestClassifier(**SMALL, max_depth=5), TWO),
    "binary": (GradientBoostingClassifier(**SMALL, learning_rate=0.4), TWO),
    "multiclass": (GradientBoostingClassifier(**SMALL, learning_rate=0.4), THREE),
    "logistic": (LogisticRegression(C=0.1), TWO),
    "poisson": (PoissonRegressor(), np.exp(SCORE / 3)),
}


@cache
def exported(name):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = [
        (column, OneHotEncoder(handle_unknown="ignore", sparse_output=False), [column]) for column in ("home", "code")
    ]
    rows = REFERENCE.astype({"code": int})
    pipeline = make_pipeline(ColumnTransformer([("numbers", numbers, ["pay", "debt"]), *levels]), MODELS[name][0])
    return to_onnx(
        pipeline.fit(rows, MODELS[name][1]), rows.head(1), target_opset={"": 17, "ai.onnx.ml": 3}
    ).SerializeToString()


def enumerated(result, rows, background=REFERENCE):
    """Return (rows, features, outputs), from the runtime's mean over the background for every coalition."""
    sources = sources_of(result)
    groups, scale = sources.prepared.attributor.legend.groups, sources.prepared.attributor.scale
    coalitions, size = list(itertools.product((0, 1), repeat=len(groups))), len(groups)

    def of_row(row):
        mixed = pd.concat(
            background.astype({name: float for name in background if name != "home"}).assign(
                **{
                    name: row[name]
                    for kept, group in zip(own, groups, strict=True)
                    if kept
                    for name in group["columns"]
                }
            )
            for own in coalitions
        )
        columns = {
            one.name: mixed[one.name].to_numpy(float if one.is_number else object) for one in result.signature.columns
        }
        means = scale.of(sources.black_box.predict(columns)).reshape(len(coalitions), len(background), -1).mean(axis=1)
        worth = dict(zip(coalitions, means, strict=True))
        return [
            sum(
                (worth[(*own[:at], 1, *own[at + 1 :])] - worth[own]) / size / math.comb(size - 1, sum(own))
                for own in coalitions
                if not own[at]
            )
            for at in range(size)
        ]

    return np.array([of_row(row) for row in rows.to_dict("records")])


def figures(result, made, key="effect"):
    names = [group["name"] for group in sources_of(result).prepared.attributor.legend.groups]
    named = ({entry["feature"]: entry[key] for entry in one["attributions"]["effects"]} for one in made)
    return np.array([[own[name] for name in names] for own in named])


def assert_exact(result, rows=ODD, background=REFERENCE):
    assert result.fidelity["attributions"].get("not_read") is None
    truth = enumerated(result, rows, background)
    for asked in ({}, {"black_box": False}):
        made = result.explain(rows, **asked)
        assert {(one["attributions"]["method"], one["attributions"]["calls"]) for one in made} == {("exact", 0)}
        np.testing.assert_allclose(figures(result, made), truth, atol=2e-5 * np.abs(truth).max())
        assert not figures(result, made, "error").any()
        assert all(code["certain"] for one in made for code in one["reason_codes"])
        assert not any("±" in reason for one in made for reason in one["reasons"])
    return made


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        *((name, "output") for name in ("boosted", "two outputs", "forest", "binary forest")),
        ("binary", "log_odds"),
        ("logistic", "log_odds"),
        ("poisson", "log"),
    ],
)
def test_values_are_exact_where_the_scale_is_a_sum(name, scale):
    rows = ODD.head(5) if name == "logistic" else ODD  # There the runtime's own odds are too coarse to enumerate.
    config = {"attribution_scale": scale} | ({"reading": "values"} if name == "two outputs" else {})
    result = distill(exported(name), REFERENCE, **QUICK | config)
    assert ("multiplies" in assert_exact(result, rows)[0]["reasons"][-1]) == (scale != "output")
    for row, one in zip(ODD.to_dict("records"), result.explain(ODD), strict=True):
        stored = one | {"instance": row, "tree_sha256": result.tree.sha256}
        assert replay(stored, frozen_of(result.tree), result.fidelity, result.signature.columns)["mismatches"] == []


def test_groups_and_a_chosen_background_are_exact_too():
    config = {"feature_groups": {"money": ["pay", "debt"]}, "against": 1}
    result = distill(exported("forest"), REFERENCE, **QUICK | config)
    labels = np.array([one["black_box"]["label"] for one in result.explain(REFERENCE)])
    assert_exact(result, background=REFERENCE[labels == 1])


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("binary", "output"),
        ("multiclass", "output"),
        ("multiclass", "log_odds"),
        ("logistic", "output"),
        ("poisson", "output"),
    ],
)
def test_other_scales_are_sampled_without_calls_within_their_margins(name, scale):
    result, rows = distill(exported(name), REFERENCE, **QUICK, attribution_scale=scale), table(10, 2)
    truth, made = enumerated(result, rows), result.explain(rows)
    misses = figures(result, made) - truth
    assert {(one["attributions"]["method"], one["attributions"]["calls"]) for one in made} == {("sampled", 0)}
    assert np.square(misses).sum() < 0.003 * np.square(truth).sum()
    assert np.mean(np.abs(misses) <= 1.96 * figures(result, made, "error") + 1e-6) >= 0.85
    assert result.explain(rows.tail(1)) == made[-1:]

    sources = sources_of(result)
    vars(sources)["walker"] = None  # As after a purge.
    vars(sources.prepared)["attributor"] = load_attributor(dump_attributor(sources.prepared.attributor))
    purged = result.explain(rows)
    assert {one["attributions"]["method"] for one in purged} == {"proxy"}
    assert np.mean(np.abs(figures(result, purged) - truth) <= 1.96 * figures(result, purged, "error") + 1e-6) >= 0.85


def graph_of(nodes, constants=()):
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in ("pay", "debt", "code")]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    joined = helper.make_node("Concat", ["pay", "debt", "code"], ["x"], axis=1)
    tensors = [numpy_helper.from_array(np.float32(value), name) for name, value in constants]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    graph = helper.make_graph([joined, *nodes], "g", inputs, [output], tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def current_trees(source, output, mode):
    """`code` in {1, 3}, and then a cut of `debt` in this mode with its gaps sent one way, or a cut of `pay`."""
    return helper.make_node(
        "TreeEnsemble",
        [source],
        [output],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=[2, 1, 0],
        nodes_modes=numpy_helper.from_array(np.uint8([6, mode, 0])),
        nodes_splits=numpy_helper.from_array(np.float32([0, REFERENCE["debt"].dropna().iloc[0], 55.1])),
        membership_values=numpy_helper.from_array(np.float32([1, 3, np.nan])),
        nodes_truenodeids=[1, 0, 2],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 3],
        nodes_falseleafs=[0, 1, 1],
        nodes_missing_value_tracks_true=[0, mode % 2, 0],
        leaf_targetids=[0] * 4,
        leaf_weights=numpy_helper.from_array(np.float32([1, -2, 0.5, 3])),
    )


NUMBERS = REFERENCE.drop(columns="home")


def test_sets_gaps_every_mode_and_a_sum_of_ensembles_are_read():
    trees = [current_trees("x", f"t{mode}", mode) for mode in range(6)]
    ends = [
        helper.make_node("Sum", [f"t{mode}" for mode in range(6)], ["sum"]),
        helper.make_node("Mul", ["sum", "half"], ["y"]),
    ]
    result = distill(graph_of([*trees, *ends], [("half", 0.5)]), NUMBERS, **QUICK)
    edge = float(np.float32(55.1))  # The next float64 rounds to the same float32.
    rows = (
        NUMBERS.head(6)
        .astype(float)
        .assign(pay=[edge, np.nextafter(edge, 99), edge + 1e-5] * 2, code=[0, 0, 2, 1, 3, 1])
    )
    assert_exact(result, pd.concat([rows, rows.assign(debt=np.nan).tail(1)]), NUMBERS)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([helper.make_node("Sin", ["x"], ["z"]), current_trees("z", "y", 0)], "Sin"),
        ([current_trees("x", "z", 0), helper.make_node("Relu", ["z"], ["y"])], "Relu"),
        ([helper.make_node("Mul", ["x", "debt"], ["z"]), current_trees("z", "y", 0)], "several"),
        ([helper.make_node("Max", ["x", "debt"], ["z"]), current_trees("z", "y", 0)], "several"),
        ([current_trees("x", "z", 0), helper.make_node("Mul", ["z", "z"], ["y"])], "does not give the answers"),
        ([current_trees("x", "z", 0), helper.make_node("Add", ["z", "pay"], ["y"])], "without passing"),
    ],
)
def test_what_cannot_be_read_gets_the_proxy_and_the_report_says_why(nodes, cause):
    report = distill(graph_of(nodes), NUMBERS, **QUICK, proxy_rows=500).fidelity["attributions"]
    assert cause in report["not_read"] and (report["proxy_rows"], report["method"] != "exact") == (500, True)


def test_a_row_that_the_reading_has_wrong_is_asked_of_the_model():
    result = distill(exported("boosted"), REFERENCE, **QUICK)
    truth, prepared = enumerated(result, NEW), sources_of(result).prepared
    wrong = replace(prepared.attributor.ensemble, values=2 * prepared.attributor.ensemble.values)
    vars(prepared)["attributor"] = replace(prepared.attributor, ensemble=wrong)
    made = result.explain(NEW)
    assert all(one["attributions"]["calls"] and one["attributions"]["method"] == "sampled" for one in made)
    assert np.square(figures(result, made) - truth).sum() < 0.01 * np.square(truth).sum()


def test_a_regressor_that_ends_in_a_sigmoid_is_read():
    result = distill(
        graph_of([current_trees("x", "z", 0), helper.make_node("Sigmoid", ["z"], ["y"])]),
        NUMBERS,
        **QUICK,
        reading="values",
    )
    rows = NUMBERS.head(3)
    truth = enumerated(result, rows, NUMBERS)
    assert result.fidelity["attributions"]["walks"]
    assert np.square(figures(result, result.explain(rows)) - truth).sum() < 0.003 * np.square(truth).sum()


def test_float32_rounding_of_a_large_number_is_no_misreading():
    rows = pd.DataFrame({"time": 1.7e9 + 500 * REFERENCE["pay"].astype(float), "code": REFERENCE["code"].astype(float)})
    linear = make_pipeline(StandardScaler(), Ridge()).fit(rows.to_numpy(), SCORE)
    model = to_onnx(linear, np.float32(rows[:1])).SerializeToString()
    made = distill(model, rows, **QUICK).explain(pd.concat([rows.head(20), rows.head(20) * 1e4]))
    assert {one["attributions"]["method"] for one in made} == {"exact"}


def test_trees_that_give_only_labels_get_the_proxy():
    rows = NUMBERS.fillna(0.5)
    model = to_onnx(
        RandomForestClassifier(**SMALL).fit(rows.to_numpy(), THREE), rows.to_numpy()[:1]
    ).SerializeToString()
    report = distill(model, rows, **QUICK, reading="labels", proxy_rows=500).fidelity["attributions"]
    assert report["not_read"] and report["proxy_rows"] == 500
