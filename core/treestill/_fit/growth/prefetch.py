"""Lets a kernel ask for a row before it needs it. A node's rows are scattered, so the processor cannot guess them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from treestill._base.arrays import Floats, Indices

_ROWS_AHEAD = 12
_LINE_BYTES = 64
_MOST_BYTES = 512  # past these, the processor follows the row by itself


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        for_reading, into_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        builder.call(function, [pointer, for_reading, into_every_cache, as_data])

    return types.void(types.intp), generate


@njit(cache=True, nogil=True, inline="always")
def fetch_ahead(matrix: Floats, rows: Indices, index: int) -> None:
    """Start loading a row that comes a little after `rows[index]`. It is only a hint, and reads nothing."""
    start = np.int64(matrix.ctypes.data) + matrix.strides[0] * rows[min(index + _ROWS_AHEAD, len(rows) - 1)]
    for offset in range(0, min(matrix.strides[0], _MOST_BYTES) + _LINE_BYTES - 8, _LINE_BYTES):
        _prefetch(start + offset)


@njit(cache=True, nogil=True)
def column_of(matrix: Floats, rows: Indices, column: int) -> Floats:
    """Return `matrix[rows, column]`."""
    values, first = np.empty(len(rows)), np.int64(matrix.ctypes.data) + matrix.strides[1] * column
    for i in range(len(rows)):
        _prefetch(first + matrix.strides[0] * rows[min(i + 4 * _ROWS_AHEAD, len(rows) - 1)])
        values[i] = matrix[np.uint64(rows[i]), column]
    return values
