import hashlib
import json
import threading

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from tests.support.samples import loan_model, loan_table
from tests.support.versions import KINDS, curved, quickly, table, two_regimes
from treestill import ConfigError, DataError, ModelError, distill
from treestill._base.config import Config
from treestill._report.shapes import FidelityReport

# Null here says that there is nothing to tell, not that something could not be computed.
MAY_BE_NULL = {"weak_reason", "against"}


def assert_every_null_has_a_reason(node, reasons=(), name=None):
    if isinstance(node, dict):
        reasons = {*reasons, *node.get("unavailable", ())}
        for key, value in node.items():
            assert value is not None or {key, name} & (reasons | MAY_BE_NULL), (name, key)
            assert_every_null_has_a_reason(value, reasons, key)
    elif isinstance(node, list):
        for value in node:
            assert_every_null_has_a_reason(value, reasons, name)


def assert_sound(result):
    stored = json.loads(json.dumps(result.fidelity, allow_nan=False))
    assert TypeAdapter(FidelityReport).validate_python(stored, strict=True) == result.fidelity
    assert_every_null_has_a_reason(stored)
    json.dumps([result.config, result.provenance], allow_nan=False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_inputs_and_seed_give_the_same_tree_and_report(kind):
    model, config = KINDS[kind]
    first, second = (
        distill(model, table(300), synthetic_rows=600, max_leaves=3, stability_runs=2, **config) for _ in range(2)
    )
    assert first.tree.task == kind
    assert (first.tree.sha256, first.fidelity, first.provenance) == (
        second.tree.sha256,
        second.fidelity,
        second.provenance,
    )
    assert_sound(first)


def test_another_seed_holds_out_other_rows():
    assert quickly(curved, seed=1).fidelity["holdout"] != quickly(curved).fidelity["holdout"]


@pytest.mark.parametrize("algorithm", ["slim", "guide", "mob", "ctree", "additive", "cart"])
def test_every_algorithm_gets_a_full_report(algorithm):
    result = distill(curved, table(400), algorithm=algorithm, stability_runs=2)
    assert_sound(result)
    assert result.fidelity["stability"]["runs"] == 2
    assert sum(leaf["holdout"]["n"] for leaf in result.fidelity["leaves"]) == 80


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 2, 3, 7, 45])
def test_tiny_tables_work_and_are_not_called_reliable(kind, rows):
    model, config = KINDS[kind]
    result = distill(model, table(rows), synthetic_rows=200, stability_runs=2, group_by="kind", **config)
    assert_sound(result)
    assert not result.fidelity["verdict"]["reliable"]


@pytest.mark.parametrize("output", [0.0, 1234.1, [0.3, 0.7]])
def test_a_constant_black_box_gives_one_leaf_and_no_r2(output):
    reading = "probabilities" if np.ndim(output) else "values"
    result = distill(lambda frame: np.tile(output, (len(frame), 1)), table(300), reading=reading, synthetic_rows=500)
    assert_sound(result)
    holdout = result.fidelity["holdout"]
    assert (result.tree.n_leaves, holdout["r2"]) == (1, None)
    assert holdout.get("agreement", holdout.get("within_tolerance")) == 1
    assert "same output" in holdout["unavailable"]["r2"]
    assert any("same output" in warning for warning in result.warnings)


def test_without_a_holdout_every_row_is_fitted_and_nothing_is_verified():
    result = quickly(two_regimes, holdout=0)
    assert_sound(result)
    assert (result.fidelity["holdout"], result.tree.to_dict()["nodes"][0]["n"]) == (None, 1500)
    assert result.fidelity["verdict"]["grade"] == "unverified"


def test_held_out_rows_never_reach_the_tree():
    frame = table(500)
    marked = frame.assign(c=frame["c"] + np.arange(500) * 10)
    result = quickly(lambda rows: rows["c"], marked)
    held = {round(value / 10) for (value,) in result.fidelity["scatter"]["black_box"]}
    fitted = marked.drop(index=list(held))["c"]
    root = result.tree.to_dict()["nodes"][0]
    assert (len(held), root["n"]) == (100, 400)
    assert root["mean_score"] == pytest.approx([fitted.mean()])


def test_an_evaluation_table_takes_the_place_of_the_holdout():
    unseen = table(333, seed=5)
    result = quickly(curved, evaluation=unseen)
    assert (result.fidelity["train"]["n"], result.fidelity["holdout"]["n"], result.warnings) == (1500, 333, [])
    error = result.tree.predict(unseen)[:, 0] - curved(unseen)
    assert result.fidelity["holdout"]["rmse"] == pytest.approx(np.sqrt((error**2).mean()))


def test_an_evaluation_table_of_fitting_rows_is_not_taken_for_a_test():
    result = quickly(two_regimes, evaluation=table().head(200))
    assert any("100% of the evaluation table's rows are also fitting rows" in warning for warning in result.warnings)
    assert result.fidelity["verdict"]["grade"] == "unverified"


def test_a_large_table_is_sampled_and_says_so():
    result = quickly(curved, max_rows=500)
    assert result.provenance["rows"] | {"data": 1500, "train": 400, "holdout": 100} == result.provenance["rows"]
    assert any("seeded sample of 500" in warning for warning in result.warnings)


def test_rows_without_a_finite_output_are_left_out_and_counted():
    frame = table()
    frame.loc[:99, "b"] = np.nan
    result = quickly(curved, frame)
    assert result.fidelity["train"]["n"] + result.fidelity["holdout"]["n"] == 1400
    assert any("100 of the 1,500 rows" in warning and "'b'" in warning for warning in result.warnings)


def test_it_fails_and_says_why_when_few_rows_have_a_finite_output():
    frame = table()
    frame.loc[30:, "b"] = np.nan
    with pytest.raises(ModelError, match=r"1,470 of the 1,500.*missing values in 'b'"):
        quickly(curved, frame)


def test_bad_input_is_refused_by_name():
    with pytest.raises(ConfigError, match="max_leaves"):
        distill(curved, table(), max_leafs=3)
    with pytest.raises(DataError, match="no rows"):
        distill(curved, table(0))


def test_provenance_holds_what_is_needed_to_get_the_same_tree(tmp_path):
    model, data = tmp_path / "model.onnx", tmp_path / "loans.csv"
    model.write_bytes(loan_model())
    loan_table().to_csv(data, index=False)
    result = quickly(model, data, seed=7)
    provenance = result.provenance
    assert provenance["model_sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert provenance["data_sha256"] == hashlib.sha256(data.read_bytes()).hexdigest()
    assert (provenance["seed"], provenance["libraries"]["pandas"]) == (7, pd.__version__)
    assert provenance["inferred"]["ignored_columns"] == ["region"]
    assert set(result.config) == set(Config.model_fields)
    assert (result.config["leaf"], result.config["classes"]) == ("linear", ["repaid", "default"])
    assert distill(model, data, **result.config).tree.sha256 == result.tree.sha256


def test_a_frame_is_hashed_by_its_content():
    changed = table(200)
    changed.loc[5, "kind"] = "w"
    one, same, other = (quickly(curved, frame).provenance["data_sha256"] for frame in (table(200), table(200), changed))
    assert one == same != other


def test_progress_rises_to_one_in_the_calling_thread():
    calls = []
    quickly(curved, stability_runs=3, progress=lambda share, stage: calls.append((share, threading.get_ident())))
    shares = [share for share, _ in calls]
    assert (shares, shares[0], shares[-1]) == (sorted(shares), 0, 1)
    assert {thread for _, thread in calls} == {threading.get_ident()}


def test_raising_from_progress_cancels_and_leaves_no_thread():
    def cancel(share, stage):
        if stage == "measuring fidelity" and share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quickly(curved, stability_runs=100, progress=cancel)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("treestill-refit")]
