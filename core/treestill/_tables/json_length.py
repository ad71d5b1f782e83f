"""Counts the rows of a JSON table without decoding it, so that one past the limit is refused before it is held."""

from collections.abc import Iterator
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from treestill._tables.raw import Request

_BLOCK = 2**18
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
# Rows follow one another as lines, in a list, or in a list or object inside a wrapper.
_DEPTHS_OF_ROWS = (0, 1, 2)


def refuse_long_json(file: TextIO, request: Request) -> None:
    """Refuse a file with a run of more items than a table may have rows."""
    depth, commas_so_far = 0, dict.fromkeys(_DEPTHS_OF_ROWS, 0)
    for marks in _structure(file):
        opens, closes, commas = (marks == mark for mark in b"[],")
        depths = depth + np.cumsum(opens.astype(np.int8) - closes, dtype=np.int32)
        depth = int(depths[-1])
        for level, carried in commas_so_far.items():
            here = depths == level
            separators = np.flatnonzero(here & (commas if level else closes))
            starts = np.searchsorted(separators, np.flatnonzero(here & opens))
            runs = np.diff([-carried, *starts.tolist(), len(separators)])
            commas_so_far[level] = int(runs[-1])
            if runs.max() > request.limits.table_columns:  # A shorter run may be the cells of one row.
                request.check_shape(rows=int(runs.max()))


def _structure(file: TextIO) -> Iterator[NDArray[np.uint8]]:
    """Yield the brackets and commas that lie outside strings, a block at a time."""
    is_quoted, escape = False, b""
    while text := file.read(_BLOCK):
        block = escape + text.encode(errors="replace")
        if b"\\" in block:
            block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if block.endswith(b"\\") else b""
        marks = np.frombuffer(block.translate(_ONE_KIND_OF_BRACKET, _NOT_STRUCTURE), np.uint8)
        quotes = marks == ord('"')
        inside = np.logical_xor.accumulate(quotes) ^ is_quoted
        is_quoted ^= bool(np.count_nonzero(quotes) % 2)
        if len(outside := marks[~(inside | quotes)]):
            yield outside
