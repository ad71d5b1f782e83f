"""Copies, fitting rows among new ones, and outliers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from tests.support.versions import quickly, table, two_regimes, version_of
from treestill import Limits
from treestill._diff.diffing import diff
from treestill._drift.evaluation import evaluate
from treestill._report.copies import Repeats
from treestill._report.gathering import fitting_rows
from treestill._report.outliers import find_outliers
from treestill._report.rows import Rows

BARE = {"proxy_rows": 0}


def noise(rows):
    return np.sin(1e5 * rows["a"] * rows["b"])


def digits(rows, columns, values, seed=0):
    cells = np.random.default_rng(seed).integers(values, size=(rows, columns)).astype(float)
    return pd.DataFrame(cells).add_prefix("x")


def repeats_of(frame):
    return Repeats.of({name: cells.to_numpy() for name, cells in frame.items()})


def test_copies_stay_on_one_side_so_that_held_out_figures_hold_for_fresh_rows():
    frame, fresh = pd.concat([table(300)] * 6), table(2000, seed=9)
    result = quickly(noise, frame, algorithm="cart", max_leaves=60, max_depth=30, min_samples_leaf=6, gamma=0, **BARE)
    report = result.fidelity
    assert (report["train"]["n"], report["holdout"]["n"], report["copies"]) == (1440, 60, 1500)
    assert report["train"]["r2"] > 0.6
    assert max(report["holdout"]["r2"], r2_score(noise(fresh), result.tree.predict(fresh))) < 0
    radii = pd.Series({leaf["leaf"]: leaf["radius"][0] for leaf in report["leaves"]})[result.tree.apply(fresh)]
    assert (np.abs(result.tree.predict(fresh)[:, 0] - noise(fresh)).to_numpy() <= radii).mean() > 0.8
    assert any("1,500 of the table's 1,800 rows are copies" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("frame", "copies"),
    [
        (pd.concat([digits(300, 10, 10)] * 6), 1500),
        (pd.concat([table(100)[["a"]].drop_duplicates().head(90)] * 3), 180),
        (digits(1500, 3, 2), 0),
        (digits(1500, 1, 60), 0),
        (digits(3000, 3, 9), 0),
        (pd.get_dummies(digits(1500, 2, 8).astype(str)).astype(float), 0),
        (pd.concat([table(700)[["a", "b"]], pd.DataFrame({"a": [0.0] * 300, "b": 0.0})]), 0),
    ],
)
def test_rows_that_are_alike_by_chance_are_no_copies(frame, copies):
    assert repeats_of(frame).is_copy.sum() == copies


def test_a_table_of_few_discrete_values_is_verified_by_rows_that_repeat_it():
    def model(rows):
        return rows["x0"] * 3 + rows["x1"] * rows["x2"]

    for evaluation in (None, digits(300, 3, 2, seed=1)):
        result = quickly(model, digits(1500, 3, 2), evaluation=evaluation, **BARE)
        assert (result.fidelity["holdout"]["n"], result.fidelity["verdict"]["grade"]) == (300, "good")


def test_a_doubled_table_does_not_test_itself():
    doubled = pd.concat([table(300)] * 2)
    result = quickly(two_regimes, doubled, evaluation=doubled, **BARE)
    assert result.fidelity["verdict"]["grade"] == "unverified"
    assert any("100% of the evaluation table's rows are also fitting rows" in text for text in result.warnings)


def test_fitting_rows_are_recognised_in_any_evaluation_or_diff():
    version = version_of(two_regimes, **BARE)
    version = replace(version, fitted=fitting_rows(version, table(), Limits(), had_evaluation=False))
    mixed = pd.concat([table(500, seed=3), table()[::-1]])[["kind", "c", "b", "a"]]
    evaluation = evaluate(version, mixed, Limits())
    assert evaluation["verdict"]["grade"] == "unverified"
    assert evaluation["warnings"][0].startswith("60% of these rows are also fitting rows (1,200 of them)")
    assert evaluate(version, table(500, seed=3), Limits())["warnings"] == []
    assert "Earlier version: 60% of these rows" in diff(version, version, mixed, Limits())["warnings"][0]
    assert diff(version, version, table(), Limits(), held_out=True)["warnings"] == []


@pytest.mark.parametrize("placeholder", [999999, -99])
def test_one_wild_row_is_named_and_moves_neither_tree_nor_tolerance_nor_background(placeholder):
    def model(rows):
        return 2 * rows["a"] + np.sin(3 * rows["b"])

    frame = table(600)
    frame.loc[5, "a"] = placeholder
    clean, result = quickly(model, table(600), **BARE), quickly(model, frame)
    assert result.fidelity["outliers"] == [{"table": "table", "row": 6, "column": "a", "value": placeholder}]
    assert any(f"row 6, where 'a' is {placeholder}" in warning for warning in result.warnings)
    assert result.fidelity["tolerance"] == pytest.approx(clean.fidelity["tolerance"], rel=0.01)
    assert result.fidelity["holdout"]["r2"] == pytest.approx(clean.fidelity["holdout"]["r2"], abs=0.01)
    (explanation,) = result.explain(frame[:1])
    assert explanation["attributions"]["baseline"] == pytest.approx([model(frame.drop(index=5)).mean()], abs=0.05)


def test_long_tails_rare_flags_and_common_codes_are_no_outliers():
    rng = np.random.default_rng(0)
    columns = {
        "tail": rng.lognormal(0, 1.5, 2000),
        "flag": (np.arange(2000) < 2) * 500.0,
        "code": np.where(np.arange(2000) < 100, -999, rng.random(2000)),
    }
    outputs = columns["tail"][:, None].copy()
    assert find_outliers(Rows(columns, {}, outputs, np.arange(2000)), "table", True)[1] == []
    outputs[7] = 1e6
    (spike,) = find_outliers(Rows(columns, {}, outputs, np.arange(2000)), "table", True)[1]
    assert (spike["row"], spike["column"]) == (7, None)


def test_an_outlier_that_may_be_a_persons_number_is_not_kept_exactly():
    frame = table(300)
    frame.loc[3, "a"] = 8_550_123.0
    result = quickly(lambda rows: rows["b"], frame, proxy_rows=0)
    assert "row 4, where 'a' is about 9000000" in result.warnings[0]
    assert "8550123" not in str([result.fidelity, result.warnings])


def test_unevenly_copied_discrete_rows_are_recognised():
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 20, (300, 5)).astype(float), columns=list("abcde"))

    def columns(frame):
        return {name: frame[name].to_numpy() for name in frame}

    resampled = columns(rows.sample(1800, replace=True, random_state=0))
    assert Repeats.of(resampled).seen_in(resampled) == (1800, 1.0)
    seen, excess = Repeats.of(columns(pd.concat([rows] * 6)[1:])).seen_in(columns(rows[:100]))
    assert (seen, excess > 0.9) == (100, True)


@pytest.mark.parametrize("kind", [float, object])
def test_one_hot_rows_that_are_alike_by_chance_are_no_copies(kind):
    levels = pd.DataFrame(np.random.default_rng(0).choice(list("uvwxyz"), (2000, 3)), columns=list("abc"))
    flags = pd.get_dummies(levels)
    assert not Repeats.of({name: flags[name].to_numpy(kind) for name in flags}).is_copy.any()
