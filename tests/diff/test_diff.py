import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.ensemble import HistGradientBoostingRegressor

from tests.support.samples import loan_model, loan_table
from tests.support.versions import CLASSES, KINDS, as_probabilities, curved, table, two_regimes, version_of
from treestill import DataError, Limits
from treestill._diff.diffing import diff
from treestill._diff.shapes import Diff

UNSEEN = table(2000, seed=6)


def compared(before, after, data=UNSEEN, **options):
    found = diff(before, after, data, Limits(), **options)
    TypeAdapter(Diff).validate_python(json.loads(json.dumps(found, allow_nan=False)), strict=True)
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 500])
def test_a_version_does_not_differ_from_itself(kind, rows):
    version = version_of(KINDS[kind][0], **KINDS[kind][1])
    found = compared(version, version, UNSEEN.head(rows))
    model, tree = found["black_box"], found["tree"]
    assert (model["changed"], model["max_shift"], model["regions"], model["features"]) == (False, 0, [], [])
    assert (tree["changed"], tree["rand_index"], tree["splits_changed"], tree["signs"]) == (False, 1, 0, [])


def test_a_new_tree_of_the_same_model_is_not_blamed_on_the_model():
    found = compared(version_of(two_regimes, max_leaves=1), version_of(two_regimes, max_leaves=2))
    assert (found["black_box"]["changed"], found["tree"]["changed"]) == (False, True)
    assert [(split["feature"], split["change"]) for split in found["tree"]["splits"]] == [("a", "added")]
    assert found["tree"]["importances"][0]["feature"] == "b"
    assert found["fidelity"]["before"]["r2"] < 0.3 < 0.99 < found["fidelity"]["after"]["r2"]


@pytest.mark.parametrize("wrap", [lambda score: score, as_probabilities])
def test_one_reversed_effect_is_located(wrap):
    before, after = (version_of(wrap(partial(two_regimes, slope_of_c=slope)), max_leaves=2) for slope in (1, -1))
    found = compared(before, after)
    assert found["black_box"]["features"] == [{"feature": "c", "share": pytest.approx(1)}]
    assert [(sign["feature"], sign["before"], sign["after"]) for sign in found["tree"]["signs"]] == [
        ("c", "raises", "lowers")
    ]
    assert "c" in found["black_box"]["regions"][0]["rule"].split()


def test_a_change_in_one_region_of_a_retrained_model_is_located_even_by_a_poor_tree():
    frame = table(3000).drop(columns="kind")

    def trained(bump, seed):
        rows = table(4000, seed).drop(columns="kind")
        outcome = 2 * rows["a"] + np.sin(3 * rows["b"]) + bump * (rows["c"] > 0.6)
        noise = np.random.default_rng(seed).normal(0, 0.2, len(rows))
        model = HistGradientBoostingRegressor(max_iter=40, max_depth=4).fit(rows, outcome + noise)
        return version_of(model.predict, frame, max_leaves=1, leaf="constant")

    change = compared(trained(0, seed=1), trained(1, seed=2))["black_box"]
    region = change["regions"][0]
    name, relation, threshold = region["rule"].split()
    assert (name, relation, float(threshold)) == ("c", ">", pytest.approx(0.6, abs=0.03))
    assert (region["mean_shift"], region["share"]) == (pytest.approx([1], abs=0.1), pytest.approx(0.2, abs=0.03))
    assert change["features"][0]["feature"] == "c"
    assert min(change["features"][0]["share"], region["share_of_change"]) > 0.85


def test_a_reversed_effect_is_found_where_it_acts_on_few_rows():
    before, after = (version_of(lambda rows, k=k: rows["b"] + k * rows["c"] * (rows["a"] > 0.7)) for k in (3, -1))
    assert [(sign["feature"], sign["after"]) for sign in compared(before, after)["tree"]["signs"]] == [("c", "lowers")]


def test_a_changed_level_is_located():
    def after(rows):
        return two_regimes(rows) - 2 * (rows["kind"] == "x")

    found = compared(version_of(two_regimes), version_of(after))
    assert found["black_box"]["regions"][0]["rule"] == "kind in {x}"
    assert {"feature": "kind", "level": "x", "before": "raises", "after": "lowers"}.items() <= found["tree"]["signs"][
        0
    ].items()


def test_a_moved_threshold_is_one_moved_split():
    before, after = (version_of(lambda rows, at=at: 1.5 * (rows["a"] > at), algorithm="cart") for at in (0, 0.5))
    (split,) = compared(before, after)["tree"]["splits"]
    assert split["change"] == "moved"
    assert [float(split[side].split()[-1]) for side in ("before", "after")] == pytest.approx([0, 0.5], abs=0.01)


def test_an_even_shift_names_no_feature():
    found = compared(version_of(curved), version_of(lambda rows: curved(rows) + 0.3))
    change = found["black_box"]
    assert (change["changed"], change["mean_shift"], change["features"]) == (True, pytest.approx([0.3]), [])
    assert "The shift is the same on every row." in found["summary"]


def test_flipped_decisions_are_counted_for_onnx_models_on_the_held_out_rows():
    frame = loan_table(2000)
    before, after = (version_of(loan_model(debt_effect=effect), frame) for effect in (3, 1))
    with before.black_box, after.black_box:
        found = compared(before, after, frame, held_out=True)
    change = found["black_box"]
    assert found["fidelity"]["after"]["r2"] == pytest.approx(after.report["holdout"]["r2"])
    assert found["fidelity"]["before"]["r2"] == pytest.approx(before.report["holdout"]["r2"])
    (_, to_default), (to_repaid, _) = change["flips"]
    assert (found["n"], to_default) == (400, 0)
    assert to_repaid == pytest.approx(400 * change["flipped"]) != 0
    assert {effect["feature"] for effect in change["features"]} == {"age", "debt"}


def test_reordered_classes_are_no_change():
    model = as_probabilities(curved)
    before, after = (
        version_of(model, classes=CLASSES),
        version_of(lambda rows: model(rows)[CLASSES[::-1]], classes=CLASSES[::-1]),
    )
    found = compared(before, after)
    assert (found["black_box"]["changed"], found["black_box"]["flipped"], found["tree"]["signs"]) == (False, 0, [])


def test_a_new_cutoff_flips_decisions_of_an_unchanged_model():
    model = as_probabilities(curved)
    found = compared(version_of(model), version_of(model, cutoff=0.3))
    assert not found["black_box"]["changed"]
    assert found["black_box"]["flipped"] == model(UNSEEN)["default"].between(0.3, 0.5).mean()


def test_models_of_different_tasks_still_have_their_trees_compared():
    found = compared(version_of(curved), version_of(as_probabilities(curved)))
    assert (found["black_box"], found["tree"]["outputs"]) == (None, None)
    assert found["unavailable"]["black_box"] == "The task changed from regression to binary."


def test_versions_may_read_different_columns():
    before = version_of(lambda rows: rows["a"], table().drop(columns="c"))
    after = version_of(lambda rows: rows["a"] + rows["c"], table().drop(columns="b"))
    found = compared(before, after)
    assert [effect["feature"] for effect in found["black_box"]["features"]] == ["c"]
    assert {"The model now reads c.", "The model no longer reads b."} <= set(found["summary"])
    with pytest.raises(DataError, match="'b'"):
        compared(before, after, UNSEEN.drop(columns="b"))


def test_a_change_in_many_features_is_not_put_down_to_the_largest():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 16))).add_prefix("x")
    slopes = np.ones(16), np.r_[3.0, np.full(15, 2.0)]
    before, after = (version_of(lambda rows, k=k: rows.to_numpy() @ k, frame, max_leaves=1) for k in slopes)
    assert compared(before, after, frame)["summary"][1].startswith("The change is spread over many features, led by x0")


def test_a_tree_of_much_the_same_shape_has_its_changes_named():
    found = compared(version_of(two_regimes, max_leaves=1), version_of(two_regimes, max_leaves=2))
    assert any(line.startswith("Splits added: ") and "a <=" in line for line in found["summary"])
