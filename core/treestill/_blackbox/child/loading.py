"""Parses a model, refuses one that would read other files, and loads it."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

import onnxruntime
from google.protobuf.message import DecodeError
from onnx.onnx_pb import AttributeProto, ModelProto, NodeProto, TensorProto

from treestill._base.errors import ModelError
from treestill._base.wording import listed
from treestill._blackbox.child.faults import is_out_of_memory

_LOOKALIKES = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a Python pickle, which is never opened",
    (b"PK\x03\x04",): "a zip archive, such as torch.save and Keras write",
    (b"\x1f\x8b", b"\x78\x9c", b"\x78\x5e"): "a compressed file",
    (b"\x89HDF",): "an HDF5 file",
    (b"CBM1",): "a model in CatBoost's own format",
    (b"tree\n", b"tree\r"): "a model in LightGBM's own format",
    (b"{",): "JSON or a model in XGBoost's own format",
    (b"version https://git-lfs",): "a Git LFS pointer, in place of the file that 'git lfs pull' fetches",
    (b"PAR1",): "a Parquet table",
}
_EXPORT = (
    "Convert a model of LightGBM, XGBoost or CatBoost with 'treestill convert MODEL --data TABLE --output model.onnx', "
    "and one of scikit-learn with treestill.convert in Python. Export any other to ONNX."
)
_LOCALE = b"C.UTF-8" if sys.platform == "linux" else b"en_US.UTF-8"
_OPSET_FOR_IDENTITY = 13


def parse(content: bytes) -> ModelProto:
    model = ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError as error:
        if is_out_of_memory(error):
            raise
        raise _not_a_model(content) from None
    if not model.graph.output or not model.opset_import:  # Empty files parse, and so do some that were cut off.
        raise _not_a_model(content)
    _refuse_external_data(model)
    return model


def _not_a_model(content: bytes) -> ModelError:
    if not content:
        return ModelError(f"The model file is empty, so it is not an ONNX model. {_EXPORT}")
    for starts, kind in _LOOKALIKES.items():
        if content.startswith(starts):
            return ModelError(f"The model file is not an ONNX model: it looks like {kind}. {_EXPORT}")
    if content.startswith(b"\x08"):  # The tag of the IR version, which exporters write first.
        return ModelError(
            "The model file starts like ONNX but cannot be read as ONNX: it is incomplete (truncated) or damaged. "
            "Copy or export it again, and compare the sizes."
        )
    return ModelError(f"The model file is not an ONNX model. Check that it is the right file. {_EXPORT}")


def _parts(message: Any) -> Iterator[Any]:
    """Yield every message within this one: tensors hide in attributes, subgraphs, functions and sparse tensors."""
    pending = [message]
    while pending:
        part = pending.pop()
        yield part
        for name, is_repeated in _message_fields(part.DESCRIPTOR):
            if is_repeated:
                pending.extend(getattr(part, name))
            elif part.HasField(name):
                pending.append(getattr(part, name))


@cache
def _message_fields(descriptor: Any) -> list[tuple[str, bool]]:
    return [(field.name, field.is_repeated) for field in descriptor.fields if field.message_type is not None]


def _refuse_external_data(model: ModelProto) -> None:
    tensors = [part for part in _parts(model) if isinstance(part, TensorProto)]
    external = [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]
    if external:
        places = [entry.value for tensor in external for entry in tensor.external_data if entry.key == "location"]
        files = sorted({PureWindowsPath(str(place)).name for place in places})
        raise ModelError(
            f"The model keeps its weights as external data in a separate file ({listed(files, 3)}), and other files "
            "are never read. Save it as one file: torch.onnx.export(..., external_data=False), or "
            "onnx.save(onnx.load('model.onnx'), 'whole.onnx') next to the weights."
        )


def remove_zip_maps(model: ModelProto) -> None:
    """Give out the tensor in place of one dictionary for each row, which costs up to twenty times as much."""
    graph = model.graph
    maps = {node.output[0] for node in graph.node if node.op_type == "ZipMap"}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in maps:
            maps.add(node.output[0])
        elif node.op_type == "ZipMap":
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:]
    for value in [*graph.output, *graph.value_info]:
        if value.name in maps:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
        model.opset_import.add(domain="", version=_OPSET_FOR_IDENTITY)


def use_available_locale(model: ModelProto) -> None:
    """StringNormalizer asks for en_US.UTF-8, which slim images lack."""
    for part in _parts(model):
        if isinstance(part, NodeProto) and part.op_type == "StringNormalizer":
            locale = next((attribute for attribute in part.attribute if attribute.name == "locale"), None)
            if locale is None:
                part.attribute.add(name="locale", type=AttributeProto.STRING, s=_LOCALE)
            elif not locale.s.lower().startswith((b"tr", b"az")):  # Only these lower-case in their own way.
                locale.s = _LOCALE


def start_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # More would change the last digits.
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    # A second barrier against external data: no file can be under this folder.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"], enable_fallback=False)
