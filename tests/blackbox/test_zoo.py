import numpy as np
import pandas as pd
import pytest

from tests.blackbox.models import CASES, answers, pasted_configs, zoo_files
from treestill import ConfigError, Limits, ModelError, distill
from treestill._base.config import Config
from treestill._blackbox.onnx_box import reopen
from treestill._blackbox.signature import Signature
from treestill._tables.instances import InstanceReader
from treestill._tables.reading import read_table

REFUSALS = {
    "refuse_not_onnx": ["not an ONNX model", "pickle", "Export"],
    "refuse_truncated": ["incomplete", "damaged", "again"],
    "refuse_external_data": ["model.onnx.data", "external_data=False"],
    "refuse_image_input": ["'image'", "[batch, 3, 32, 32]", "[rows, columns]"],
    "refuse_custom_operator": ["SoftClip", "com.example", "standard ONNX operators"],
}


def cases(*outcomes):
    return [name for name, case in CASES.items() if case["outcome"] in outcomes]


def hint(name):
    return CASES[name]["solution"] if CASES[name]["outcome"] == "needs_hint" else {}


def test_every_case_is_covered():
    assert len(CASES) == 24
    assert sorted(REFUSALS) == cases("refused")


@pytest.mark.parametrize("name", cases("works", "needs_hint"))
def test_outputs_match_the_original_framework(name):
    case = CASES[name]
    outputs, signature, _ = answers(*zoo_files(name), **hint(name))
    assert (signature.task, signature.classes) == (case["task"], case["classes"])
    assert signature.model_dump(include={"inputs", "outputs", "reading"}) == case["solution"]
    if signature.reading == "labels":
        assert [signature.classes[index] for index in outputs[:20].argmax(axis=1)] == case["expected"]
    else:
        expected = np.reshape(case["expected"], (20, -1))
        np.testing.assert_allclose(outputs[:20], expected, rtol=0, atol=case["tolerance"])
    assert np.isfinite(outputs).all()


@pytest.mark.parametrize("name", cases("works", "needs_hint"))
def test_distils_end_to_end(name):
    result = distill(*zoo_files(name), algorithm="slim", max_depth=2, stability_runs=0, **hint(name))
    tree = result.tree.to_dict()
    assert (tree["task"], tree["classes"]) == (CASES[name]["task"], CASES[name]["classes"])
    consumed = [column for columns in CASES[name]["solution"]["inputs"].values() for column in columns]
    assert [feature["name"] for feature in tree["features"]] == consumed


@pytest.mark.parametrize("name", sorted(set(cases("needs_hint")) - {"torch_binary_logit"}))
def test_asks_with_configs_that_work(name):
    with pytest.raises(ConfigError) as raised:
        answers(*zoo_files(name))
    assert raised.value.code == "needs_hint"
    offered = pasted_configs(str(raised.value))
    solution = CASES[name]["solution"]
    assert any(config.get("reading") == solution["reading"] or "inputs" in config for config in offered)
    for config in offered:
        assert len(answers(*zoo_files(name), **config)[0]) == 500


def test_a_lone_logit_passes_as_regression_and_says_so():
    _, signature, warnings = answers(*zoo_files("torch_binary_logit"))
    assert signature.task == "regression"
    assert "assumed to hold regression values" in warnings
    assert {"reading": "positive_logit"} in pasted_configs(warnings)


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_name_the_cause_and_the_cure(name):
    with pytest.raises(ModelError) as raised:
        answers(*zoo_files(name))
    assert [words for words in REFUSALS[name] if words not in str(raised.value)] == []
    assert "/" not in str(raised.value)


def test_only_guesses_are_warned_of():
    _, signature, warnings = answers(*zoo_files("sklearn_named_inputs"))
    assert (warnings, signature.ignored_columns) == ("", ["customer_id", "status"])
    _, signature, warnings = answers(*zoo_files("sklearn_forest_zipmap"))
    assert (warnings, signature.column_order) == ("", "graph")
    assert "explained by its labels" in answers(*zoo_files("sklearn_svc_scores"))[2]


def test_free_text_is_found_in_the_graph():
    signature = answers(*zoo_files("sklearn_text_column"))[1]
    assert [column.name for column in signature.columns if column.free_text] == ["last_note"]


@pytest.mark.parametrize("name", ["sklearn_missing_values", "torch_fixed_batch_one", "sklearn_text_column"])
def test_a_stored_signature_answers_single_rows_as_the_batch_was_answered(name):
    model, data = zoo_files(name)
    outputs, signature, _ = answers(model, data)
    stored = Signature.model_validate_json(signature.model_dump_json())
    records = pd.DataFrame(read_table(data, stored.columns, Config(), Limits()).columns).head(30).to_dict("records")
    reader = InstanceReader(stored.columns, Limits())
    with reopen(model, stored, Limits()) as black_box:
        singly = np.vstack([black_box.predict(reader.read([record]).columns) for record in records])
        assert black_box.predict(reader.read([]).columns).shape == (0, 2)
    np.testing.assert_array_equal(singly, outputs[:30])


@pytest.mark.parametrize(
    ("name", "column"),
    [("sklearn_svc_scores", "pressure"), ("torch_regression", "stops"), ("sklearn_named_inputs", "support_calls")],
)
def test_a_row_that_the_model_cannot_answer_is_nan_and_is_not_imputed(name, column):
    model, data = zoo_files(name)
    frame = pd.read_csv(data).astype({column: float})
    frame.loc[3, column] = np.nan
    outputs = answers(model, frame)[0]
    assert np.isnan(outputs[3]).all()
    np.testing.assert_array_equal(np.delete(outputs, 3, axis=0), np.delete(answers(model, data)[0], 3, axis=0))


def test_classes_are_reordered_or_renamed_but_never_swapped():
    files = zoo_files("catboost_class_order")
    outputs = answers(*files)[0]
    np.testing.assert_array_equal(answers(*files, classes=["high", "low", "medium"])[0], outputs[:, [2, 0, 1]])
    renamed, signature, _ = answers(*files, classes=["L", "M", "H"])
    np.testing.assert_array_equal(renamed, outputs)
    assert signature.classes == ["L", "M", "H"]
    with pytest.raises(ConfigError, match="the name of another"):
        answers(*files, classes=["high", "M", "H"])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"outputs": ["output_probabilty"]}, "nearest name is 'output_probability'"),
        ({"outputs": ["output_probability[2]"]}, "no output"),
        ({"outputs": ["output_probability"], "reading": "probabilities"}, "not from 0 to 1"),
        ({"inputs": {"x": ["pressure"]}}, "no input 'x'. The nearest name is 'X'"),
        ({"inputs": {"X": ["pressure"]}}, "takes 5 columns, not 1"),
        ({"inputs": {"X": ["pressure"] * 5}}, "'pressure' twice"),
        ({"inputs": {"X": ["presure"] * 5}}, "nearest name is 'pressure'"),
        ({"classes": ["a", "b", "c"]}, "must name 2 different classes"),
        ({"target": "failed"}, "'target': The table has no column 'failed'"),
    ],
)
def test_a_wrong_hint_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        answers(*zoo_files("sklearn_svc_scores"), **config)
