"""Small ONNX graphs, written by hand, and the zoo of real exports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

from treestill._base.config import Config
from treestill._base.limits import Limits
from treestill._blackbox.connecting import connect

ZOO = Path(__file__).parents[1] / "data" / "onnx-zoo"
REPORTED = Path(__file__).parents[1] / "data" / "cases"
CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(ZOO.glob("*/case.json"))}
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)).round(2), columns=["a", "b", "c"])

node = helper.make_node


def tensor(name, kind=TensorProto.FLOAT, shape=(None, 3)):
    return helper.make_tensor_value_info(name, kind, shape)


def build(nodes, inputs=None, outputs=("y",), functions=(), **constants):
    """Return a model's bytes. By default it has the input x, of three floats, and the output y."""
    weights = [
        value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value), name)
        for name, value in constants.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs or [tensor("x")], results, weights)
    opsets = [helper.make_opsetid(*opset) for opset in [("", 18), ("ai.onnx.ml", 3), ("local", 1)]]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions).SerializeToString()


def row_sums(source="x", result="y"):
    axes = node("Constant", [], [f"{result}_axes"], value=numpy_helper.from_array(np.array([-1])))
    return [axes, node("ReduceSum", [source, f"{result}_axes"], [result])]


def answers(model, data, limits=None, **config):
    """Return the black box's outputs for a whole table, its signature, and the warnings as one text."""
    black_box, table = connect(model, data, Config.parse(config), limits or Limits())
    with black_box:
        return black_box.predict(table.columns), black_box.signature, "\n".join(table.warnings)


def zoo_files(name):
    return ZOO / name / "model.onnx", ZOO / name / "data.csv"


def reported_files(name):
    return REPORTED / name / "model.onnx", REPORTED / name / "data.csv"


def pasted_configs(message):
    """Return each config that a message offers."""
    starts = [index for index in range(len(message)) if message.startswith(' {"', index) and message[index - 1] != '"']
    found = [json.JSONDecoder().raw_decode(message, start + 1)[0] for start in starts]
    return [config for config in found if config.keys() <= Config.model_fields.keys()]
