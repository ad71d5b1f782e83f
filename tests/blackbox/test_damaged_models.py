"""Whatever is wrong with a model, the error is one of our own."""

import random

import onnx
import pytest

from tests.blackbox.models import answers, zoo_files
from treestill import Limits, TreestillError

ORIGINALS = ["sklearn_missing_values", "torch_fixed_batch_one", "sklearn_svc_scores", "sklearn_text_column"]


def damage_bytes(content, generator):
    damaged = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        # The structure is at the two ends of the file, and the weights in between.
        damaged[generator.randint(-300, 300)] = generator.randrange(256)
    return bytes(damaged[: generator.randrange(len(damaged))] if generator.random() < 0.2 else damaged)


def damage_graph(content, generator):
    model = onnx.load_from_string(content)
    graph = model.graph
    node, value = generator.choice(graph.node), generator.choice(graph.input)
    generator.choice(
        [
            lambda: node.ClearField(generator.choice(["attribute", "input", "output"])),
            lambda: setattr(node, "op_type", generator.choice(["ZipMap", "Identity", "OneHotEncoder", "Gather"])),
            lambda: node.input.insert(0, node.output[0]),
            lambda: graph.output.add(name=generator.choice([node.output[0], value.name])),
            lambda: setattr(graph.output[-1], "name", node.output[0]),
            lambda: setattr(value.type.tensor_type, "elem_type", generator.randrange(30)),
            lambda: setattr(
                generator.choice(value.type.tensor_type.shape.dim), "dim_value", 2 ** generator.randrange(50)
            ),
            lambda: value.type.tensor_type.ClearField("shape"),
            lambda: graph.input.append(value),
        ]
    )()
    return model.SerializeToString()


@pytest.mark.parametrize("damage", [damage_bytes, damage_graph])
@pytest.mark.parametrize("seed", range(24))
def test_a_damaged_model_works_or_raises_our_error(damage, seed):
    model, data = zoo_files(ORIGINALS[seed % len(ORIGINALS)])
    try:
        outputs, signature, _ = answers(damage(model.read_bytes(), random.Random(seed)), data, Limits(model_seconds=10))
    except TreestillError as error:
        assert "onnxruntime/" not in str(error)
    else:
        assert outputs.shape == (500, len(signature.output_names))
