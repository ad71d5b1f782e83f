"""The element types that can be fed and read, by NumPy's names."""

from onnx.onnx_pb import TensorProto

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
