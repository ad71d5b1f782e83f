"""Inputs of every type and rank, and outputs judged by their values."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper
from scipy.special import softmax

from tests.blackbox.models import FRAME, answers, build, node, row_sums, tensor
from treestill import ConfigError, DataError, ModelError

SUMS = FRAME.to_numpy().sum(axis=1, keepdims=True)


@pytest.mark.parametrize("shape", [(None, 3), (7, 3), (1, 3), (3,), (None, 1, 3), (None, 1, 1, 3), (None, None), None])
def test_input_shapes(shape):
    outputs = answers(build(row_sums(), [tensor("x", shape=shape)]), FRAME)[0]
    np.testing.assert_allclose(outputs, SUMS, atol=1e-5)


@pytest.mark.parametrize("shape", [(), (None,), (4,), (None, 1)])
def test_one_input_for_each_column(shape):
    model = build([node("Sub", ["c", "a"], ["y"])], [tensor("c", shape=shape), tensor("a", shape=shape)])
    np.testing.assert_allclose(answers(model, FRAME)[0].ravel(), FRAME.c - FRAME.a, atol=1e-5)


@pytest.mark.parametrize("kind", ["FLOAT16", "DOUBLE", "INT8", "UINT8", "INT16", "INT32", "UINT64", "BOOL"])
def test_input_types(kind):
    model = build(
        [node("Cast", ["flag"], ["y"], to=TensorProto.FLOAT)], [tensor("flag", getattr(TensorProto, kind), [None])]
    )
    assert answers(model, {"flag": ["yes", "0", "1.0", "FALSE"]})[0].ravel().tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(("kind", "value"), [("INT8", 200), ("UINT8", -1), ("FLOAT", 1e39)])
def test_a_number_that_the_input_cannot_hold_is_refused(kind, value):
    model = build([node("Cast", ["a"], ["y"], to=TensorProto.FLOAT)], [tensor("a", getattr(TensorProto, kind), [None])])
    with pytest.raises(DataError, match=r"row 2, column 'a'.*outside what the model's input can hold"):
        answers(model, {"a": [1, value]})


def test_weights_listed_as_inputs_are_not_fed():
    model = build([node("MatMul", ["x", "w"], ["y"])], [tensor("x"), tensor("w", shape=(3, 1))], w=np.ones((3, 1), "f"))
    np.testing.assert_allclose(answers(model, FRAME)[0], SUMS, atol=1e-5)


def test_more_rows_than_one_batch_with_a_padded_last_one():
    frame = pd.concat([FRAME] * 120)
    outputs = answers(build(row_sums(), [tensor("x", shape=(100, 3))]), frame)[0]
    np.testing.assert_allclose(outputs, np.tile(SUMS, (120, 1)), atol=1e-5)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_probabilities_and_their_logarithms(operator):
    outputs, signature, _ = answers(build([node(operator, ["x"], ["y"])]), FRAME)
    assert signature.classes == [0, 1, 2]
    np.testing.assert_allclose(outputs, softmax(FRAME, axis=1), atol=1e-6)


def test_probabilities_beside_their_logits():
    model = build([node("Identity", ["x"], ["y"]), node("Softmax", ["x"], ["z"])], outputs=["y", "z"])
    assert answers(model, FRAME)[1].outputs == ["z"]


def test_probabilities_beside_something_else_are_asked_about():
    with pytest.raises(ConfigError, match=r"'y' \(1 column of numbers\), 'z' \(3 columns"):
        answers(build([*row_sums(), node("Softmax", ["x"], ["z"])], outputs=["y", "z"]), FRAME)


def test_a_column_that_merely_stays_between_0_and_1_is_a_value():
    model = build([*row_sums(result="sum"), node("Tanh", ["sum"], ["t"]), node("Abs", ["t"], ["y"])])
    _, signature, warnings = answers(model, FRAME)
    assert signature.task == "regression"
    assert '{"reading": "positive_probability"}' in warnings


def test_a_label_beside_scores_without_a_classifier_node_is_asked_about():
    model = build([node("ArgMax", ["x"], ["label"], axis=1), node("Neg", ["x"], ["y"])], outputs=["label", "y"])
    with pytest.raises(ConfigError, match="Choose a config"):
        answers(model, FRAME)
    outputs, signature, _ = answers(model, FRAME, reading="labels", classes=["a", "b", "c"])
    assert signature.classes == ["a", "b", "c"]
    np.testing.assert_array_equal(outputs.argmax(axis=1), FRAME.to_numpy().argmax(axis=1))
    assert "In 40 of 40 sample rows" in answers(model, FRAME, reading="logits")[2]


def test_a_rare_label_outside_the_sample_is_a_class():
    rows = np.tile([[1.0, 0, 0], [0, 1, 0]], (5000, 1))
    rows[1] = [0, 0, 1]
    assert answers(build([node("ArgMax", ["x"], ["y"], axis=1)]), rows)[1].classes == [0, 1, 2]


def test_several_outputs_or_one_column_as_values():
    model = build([*row_sums(), node("Neg", ["x"], ["z"])], outputs=["y", "z"])
    outputs, signature, _ = answers(model, FRAME, outputs=["z[1]", "y"], reading="values")
    assert (signature.task, signature.output_names) == ("multi_output", ["z[1]", "y"])
    np.testing.assert_allclose(outputs, np.c_[-FRAME.b, SUMS], atol=1e-5)


def test_a_graph_traced_on_one_row_is_run_row_by_row():
    model = build([node("Reshape", ["x", "shape"], ["row"]), *row_sums("row")], shape=[1, 3])
    np.testing.assert_allclose(answers(model, FRAME)[0], SUMS, atol=1e-5)


@pytest.mark.parametrize("batch", [None, 8])
def test_a_graph_that_mixes_rows_is_run_row_by_row(batch):
    model = build(
        [*row_sums(result="sum"), node("CumSum", ["sum", "axis"], ["y"])], [tensor("x", shape=(batch, 3))], axis=0
    )
    outputs, _, warnings = answers(model, FRAME)
    assert "each row is run alone" in warnings
    np.testing.assert_allclose(outputs, SUMS, atol=1e-5)


def test_a_random_model_is_refused():
    with pytest.raises(ModelError, match="different answers to the same rows"):
        answers(build([node("RandomNormalLike", ["x"], ["noise"]), *row_sums("noise")]), FRAME)


def test_a_model_with_no_finite_output_says_so():
    with pytest.raises(ModelError, match="not finite for any sample row"):
        answers(build([node("Softmax", ["x"], ["y"])]), FRAME.assign(a=np.nan))


def test_infinite_outputs_become_nan():
    outputs = answers(build([*row_sums(result="sum"), node("Reciprocal", ["sum"], ["y"])]), [[1, 1, 0], [0, 0, 0]])[0]
    np.testing.assert_array_equal(outputs, [[0.5], [np.nan]])


@pytest.mark.parametrize(("ir_version", "opset", "message"), [(99, 18, "has IR version 99"), (10, 99, "uses opset 99")])
def test_a_model_newer_than_the_runtime(ir_version, opset, message):
    model = onnx.load_from_string(build(row_sums()))
    model.ir_version, model.opset_import[0].version = ir_version, opset
    with pytest.raises(ModelError, match=f"{message}.*older opset"):
        answers(model, FRAME)


def test_the_runtimes_error_is_passed_on_without_its_paths():
    with pytest.raises(ModelError, match=r"cannot be run.*Reshape") as raised:
        answers(build([node("Reshape", ["x", "shape"], ["y"])], shape=[7, 11]), FRAME)
    assert "/" not in str(raised.value)


def test_a_sequence_input_is_refused():
    inputs = [helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, None)]
    with pytest.raises(ModelError, match="Input 'x' is a sequence"):
        answers(build([node("SequenceLength", ["x"], ["y"])], inputs), FRAME)


@pytest.mark.parametrize("extra", ["index", "ID", "Unnamed: 0", "outcome"])
def test_an_index_or_the_target_does_not_count_towards_an_unnamed_input(extra):
    frame = FRAME.copy()
    frame.insert(0, extra, range(len(frame)))
    config = {"target": extra} if extra == "outcome" else {}
    assert answers(build(row_sums()), frame, **config)[1].inputs == {"x": ["a", "b", "c"]}


def test_an_identifier_that_does_not_count_the_rows_is_asked_about():
    with pytest.raises(ConfigError, match="takes 3 unnamed columns, and the table offers 4"):
        answers(build(row_sums()), FRAME.assign(id=range(500, 540))[["id", "a", "b", "c"]])


def test_an_index_never_stands_in_for_a_missing_column():
    with pytest.raises(DataError, match="takes 3 unnamed columns, and the table offers 2"):
        answers(build(row_sums()), FRAME.rename(columns={"a": "Unnamed: 0"}))
