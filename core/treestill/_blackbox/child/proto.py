"""ONNX's message classes, without the rest of the `onnx` package.

Importing that package registers extra number types with NumPy, which takes several times as long as all else in
this process's start. The generated module depends only on protobuf.
"""

import importlib.util
import runpy
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["AttributeProto", "GraphProto", "ModelProto", "NodeProto", "TensorProto", "ValueInfoProto"]

if TYPE_CHECKING:
    from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
else:
    _generated = runpy.run_path(str(Path(importlib.util.find_spec("onnx").origin).with_name("onnx_ml_pb2.py")))
    globals().update({name: _generated[name] for name in __all__})

# The element types that can be fed and read, by NumPy's names.
DTYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT16: "float16",
    TensorProto.STRING: "object",
    TensorProto.BOOL: "bool",
} | {
    TensorProto.DataType.Value(f"{sign}int{bits}".upper()): f"{sign}int{bits}"
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}
