"""Opens CSV and its relatives, whatever the separator."""

import contextlib
import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from treestill._base.errors import DataError, LimitError
from treestill._tables.grid import Grid, Rows, Unsplit, first_rows
from treestill._tables.grid_header import expected_names_in
from treestill._tables.grid_table import open_grid
from treestill._tables.raw import RawTable, Request
from treestill._tables.text import open_text

# A tie goes to the earlier one: commas are common inside the cells of the others.
_SEPARATORS = "\t;|,"
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_LINE_LENGTH_PER_COLUMN = 2000
_BLOCK = 2**18
_WITHOUT_BLANKS = str.maketrans("", "", f"{_SEPARATORS} \r")


def open_delimited(path: Path, request: Request) -> RawTable:
    rows = partial(_rows, path, request)
    separator = max(_SEPARATORS, key=lambda candidate: _score(rows(candidate, strict=False), candidate, request))
    sample = [row for _, row in first_rows(rows(separator, strict=False)) if len(row) > 1]
    padded = bool(sample) and all(
        cell.startswith(" ") or before.endswith(" ") or not cell for row in sample for before, cell in pairwise(row)
    )
    grid = Grid(
        rows=partial(rows, separator, padded=padded, strict=not padded),
        pack=partial(pa.chunked_array, type=pa.string()),
        pack_chunk=partial(pa.array, type=pa.string()),
        separated=True,
        least_rows=partial(_count_rows, path, request),
    )
    return replace(open_grid(grid, request), semicolons=separator == ";", padded=padded)


def _count_rows(path: Path, request: Request) -> int:
    """Count rows without splitting them into cells, so that a table past the limit is refused before it is held."""
    most = request.limits.table_rows
    with path.open("rb") as binary:
        if sum(block.count(b"\n") for block in iter(partial(binary.read, _BLOCK), b"")) < most:
            return 0
    count, is_quoted = 0, False
    with open_text(path, request.config.encoding) as file:
        while count < 2 * most + 1000 and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
            parts = block.split('"')
            lines = "x".join(parts[is_quoted::2]).translate(_WITHOUT_BLANKS).split("\n")
            count += len(lines) - lines.count("")
            is_quoted ^= len(parts) % 2 == 0
    return count


def _score(rows: Rows, separator: str, request: Request) -> tuple[int, int, bool]:
    """The right separator brings out the expected names, and gives most rows the same number of cells."""
    try:
        sample = [row for _, row in first_rows(rows)]
    except DataError:
        return -1, 0, False
    widths = Counter(len(row) for row in sample if len(row) > 1)
    alike = max(widths.values(), default=0)
    if alike < min(2, len(sample)):
        alike = 0
    names = max((expected_names_in(row, request.expected_keys) for row in sample if len(row) > 1), default=0)
    return (names if names > 1 else 0), alike, not alike and separator == ","


def _rows(path: Path, request: Request, separator: str, padded: bool = False, strict: bool = True) -> Rows:
    with open_text(path, request.config.encoding) as file:
        split = partial(csv.reader, delimiter=separator, skipinitialspace=padded, strict=strict)
        if request.in_chunks:
            yield from _rows_past_faults(_lines(file, request), split)
            return
        reader, line = split(_lines(file, request)), 0
        try:
            for row in reader:
                yield row
                line = reader.line_num
        except csv.Error as error:
            raise DataError(
                f"The row that starts on line {line + 1} cannot be split into cells ({error}). "
                "Look for a quote that is not closed, and double any quote inside a quoted cell."
            ) from None


def _rows_past_faults(lines: Iterator[str], split: Callable[[Iterator[str]], Iterator[list[str]]]) -> Rows:
    """A quote that is not closed takes in the lines below it. Those are read again, as the rows that they are."""
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(lines, None)) is not None:
            taken.append(line)
            yield line

    widths: set[int] = set()
    while True:
        with contextlib.suppress(csv.Error):
            for row in split(feed()):
                if len(taken) > 1 and widths - {0, 1} and len(row) not in widths:
                    break
                widths.add(len(row))
                taken.clear()
                yield row
            else:
                return
        yield Unsplit(taken[:1])
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def _lines(file: TextIO, request: Request) -> Iterator[str]:
    longest = max(request.limits.table_columns * _LINE_LENGTH_PER_COLUMN, 2**20)
    for number, line in enumerate(iter(partial(file.readline, longest), ""), 1):
        if len(line) == longest:
            raise LimitError(
                f"Line {number} is longer than {longest:,} characters, too long for a table within the limit of "
                f"{request.limits.table_columns:,} columns. Check that the file is a table with one row to a line."
            )
        yield "" if number == 1 and _DECLARATION.fullmatch(line) else line
