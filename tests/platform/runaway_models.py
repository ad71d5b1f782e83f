"""The sample regressor, made to misbehave on rows whose `debt` is above a threshold."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.support import samples

ALWAYS = -1.0


def looping_model(above=ALWAYS):
    """Counts to 2^62."""
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["go_on"]), helper.make_node("Neg", ["so_far"], ["next"])],
        "body",
        [_scalar("step", TensorProto.INT64), _scalar("go", TensorProto.BOOL), _scalar("so_far", TensorProto.FLOAT)],
        [_scalar("go_on", TensorProto.BOOL), _scalar("next", TensorProto.FLOAT)],
    )
    return _with_trap(above, 2**62, [helper.make_node("Loop", ["amount", "", "zero"], ["nothing"], body=body)])


def greedy_model(above=ALWAYS):
    """Asks for 40 GB."""
    nodes = [
        helper.make_node("Unsqueeze", ["amount", "first_axis"], ["shape"]),
        helper.make_node("ConstantOfShape", ["shape"], ["zeros"]),
        helper.make_node("ReduceSum", ["zeros"], ["nothing"], keepdims=0),
    ]
    return _with_trap(above, 10**10, nodes, first_axis=np.array([0]))


def _with_trap(above, amount, trap, **values):
    nodes, constants = samples.score_graph()
    values |= {"above": np.float32(above), "much": np.int64(amount), "one": np.int64(1)}
    constants += [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
    nodes += [
        helper.make_node("ReduceMax", ["debt"], ["most_debt"], keepdims=0),
        helper.make_node("Greater", ["most_debt", "above"], ["sprung"]),
        helper.make_node("Where", ["sprung", "much", "one"], ["amount"]),
        *trap,
        helper.make_node("Add", ["score", "nothing"], ["result"]),
    ]
    return samples.serialise(nodes, constants, [helper.make_tensor_value_info("result", TensorProto.FLOAT, [None, 1])])


def _scalar(name, kind):
    return helper.make_tensor_value_info(name, kind, [])
