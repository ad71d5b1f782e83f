"""A model whose features, levels and classes all look like markup or formulas, and its table."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

AGE, KIND = "<b>age</b>", "a & b"
INCOME = "=1+1 and a very long name that somebody exported from a warehouse without shortening it"
LEVELS = ["<b>x</b>", "=1+1", '"><script>alert(1)</script>', "größer", "two\nlines"]
CLASSES = ["<i>low</i>", "$mid$", "high & dry"]
ROW = {AGE: 30, INCOME: 41.5, KIND: LEVELS[2]}


def odd_csv(rows=500):
    random = np.random.default_rng(0)
    ages, incomes = random.integers(18, 80, rows), random.uniform(10, 90, rows).round(1)
    return pd.DataFrame({AGE: ages, INCOME: incomes, KIND: random.choice(LEVELS, rows)}).to_csv(index=False).encode()


def odd_model(task="multiclass"):
    """`task` is `multiclass` or `multi_output`."""
    slopes = {"keys_strings": LEVELS, "values_floats": [1.0, -1.0, 1.0, -1.0, 0.2], "default_float": 0.0}
    nodes = [
        helper.make_node("LabelEncoder", [KIND], ["slope"], domain="ai.onnx.ml", **slopes),
        helper.make_node("Sub", [AGE, "middle"], ["centred"]),
        helper.make_node("Mul", ["centred", "slope"], ["tilt"]),
        helper.make_node("Concat", ["tilt", INCOME], ["both"], axis=1),
    ]
    weights = {"coefficients": [0.1, 0.0, 0.0, 0.03, -0.1, 0.01], "intercepts": [0.0, -0.8, -0.5]}
    outputs = [_tensor("scores", TensorProto.FLOAT, 3)]
    if task == "multiclass":
        classes = {"classlabels_strings": CLASSES, "post_transform": "SOFTMAX", **weights}
        nodes.append(
            helper.make_node("LinearClassifier", ["both"], ["label", "scores"], domain="ai.onnx.ml", **classes)
        )
        outputs.insert(0, helper.make_tensor_value_info("label", TensorProto.STRING, [None]))
    else:
        nodes.append(
            helper.make_node("LinearRegressor", ["both"], ["scores"], domain="ai.onnx.ml", targets=3, **weights)
        )
    inputs = [_tensor(AGE, TensorProto.FLOAT), _tensor(INCOME, TensorProto.FLOAT), _tensor(KIND, TensorProto.STRING)]
    middle = numpy_helper.from_array(np.array(45, np.float32), "middle")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    graph = helper.make_graph(nodes, "odd", inputs, outputs, [middle])
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def _tensor(name, kind, width=1):
    return helper.make_tensor_value_info(name, kind, [None, width])
