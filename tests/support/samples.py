"""A small loan model and its table, built in milliseconds, with a formula that tests can check."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

QUICK = {"algorithm": "slim", "max_leaves": 4, "stability_runs": 0, "proxy_rows": 3000}
ROW = {"age": 37, "income": 52.5, "debt": 0.4, "home": "rent"}
NUMBERS = ("age", "income", "debt")


def loan_table(rows=600, seed=0):
    """The model's four columns, and `region`, which it never sees."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 75, rows),
            "income": random.uniform(15, 120, rows).round(1),
            "debt": random.uniform(0, 1, rows).round(3),
            "home": random.choice(["own", "rent", "other"], rows),
            "region": random.choice(["north", "south"], rows),
        }
    )


def loan_csv(rows=600, seed=0):
    return loan_table(rows, seed).to_csv(index=False).encode()


def loan_rows(rows=5, seed=1):
    return loan_table(rows, seed).drop(columns="region").to_dict("records")


def loan_score(row, debt_effect=3.0):
    """The regressor's output, and the classifier's log-odds of `default`."""
    return debt_effect * row["debt"] * (row["age"] < 40) - 0.02 * row["income"] + 0.8 * (row["home"] == "rent")


def loan_model(task="binary", debt_effect=3.0):
    """Return an ONNX file with one input per column. `task` is `binary` or `regression`."""
    nodes, constants = score_graph(debt_effect)
    if task == "regression":
        return serialise(nodes, constants, [_tensor("score", TensorProto.FLOAT, 1)])
    classify = helper.make_node(
        "LinearClassifier",
        ["score"],
        ["label", "probabilities"],
        domain="ai.onnx.ml",
        classlabels_strings=["repaid", "default"],
        coefficients=[-0.5, 0.5],
        intercepts=[0.0, 0.0],
        post_transform="SOFTMAX",
    )
    label = helper.make_tensor_value_info("label", TensorProto.STRING, [None])
    return serialise([*nodes, classify], constants, [label, _tensor("probabilities", TensorProto.FLOAT, 2)])


def score_graph(debt_effect=3.0):
    """Return the nodes and constants that compute `loan_score` as the tensor `score`."""
    levels = {"keys_strings": ["own", "rent", "other"], "values_floats": [0.0, 0.8, 0.0], "default_float": 0.0}
    nodes = [
        helper.make_node("LabelEncoder", ["home"], ["home_part"], domain="ai.onnx.ml", **levels),
        helper.make_node("Less", ["age", "forty"], ["young"]),
        helper.make_node("Where", ["young", "debt_effect", "zero"], ["slope"]),
        helper.make_node("Mul", ["debt", "slope"], ["debt_part"]),
        helper.make_node("Mul", ["income", "income_effect"], ["income_part"]),
        helper.make_node("Sum", ["home_part", "debt_part", "income_part"], ["score"]),
    ]
    values = {"forty": 40, "debt_effect": debt_effect, "zero": 0, "income_effect": -0.02}
    return nodes, [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in values.items()]


def serialise(nodes, constants, outputs):
    inputs = [*(_tensor(name, TensorProto.FLOAT, 1) for name in NUMBERS), _tensor("home", TensorProto.STRING, 1)]
    graph = helper.make_graph(nodes, "loans", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def _tensor(name, kind, width):
    return helper.make_tensor_value_info(name, kind, [None, width])
