"""Reads the table in a grid, without its blank rows, notes and totals."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from treestill._base.errors import DataError
from treestill._base.wording import counted, quoted
from treestill._tables.grid import (
    ROWS_SEARCHED,
    Grid,
    GridRow,
    Layout,
    Unsplit,
    cell_name,
    extent,
    first_rows,
    is_filled,
    is_number,
)
from treestill._tables.grid_header import find_start, has_bare_row_names
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import Body, RawTable, Request, positional_names

_CELLS_PER_CHUNK = 50_000
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|average|mean", re.IGNORECASE)
_LIKE_A_TOTAL = "It is labelled like a total. Remove it or, if it is data, move it up."
_ABOVE_THE_HEADER = "It is above the header, and looks like data. Move the header to the top, or remove the row."


def open_grid(grid: Grid, request: Request, notes: Sequence[str] = ()) -> RawTable:
    sample = first_rows(grid.rows(None))
    if not sample:
        raise DataError("The table is empty. It needs a header and rows.")
    start, has_header = find_start(sample, request.expected_keys)
    number, first = sample[start]
    header = _column_names(grid, [row for _, row in sample[start:]], has_header)
    names = [name for name in header if name]
    request.check_shape(columns=len(names))
    refuse_duplicates(header, f"The header in row {number}")

    warnings = list(notes)
    if start:
        warnings.append(f"The table starts in row {number}. The text above it was skipped.")
    if not has_header:
        warnings.append(f"Row {number} holds only values, so it was read as data and not as a header.")

    full = max(len(names) - 1, min(len(names), 3))
    strays = [at for at, row in sample[:start] if sum(map(is_filled, row)) >= full and any(map(is_number, row))]

    def chunks(features: Sequence[str], others: Sequence[str] = ()) -> Iterator[Body]:
        reader = _BodyReader(grid, request, header, features, others)
        if request.is_batch and strays:
            nothing = {name: grid.pack(()) for name in [*features, *others]}
            yield Body(nothing, [], broken=dict.fromkeys(strays, _ABOVE_THE_HEADER))
        yield from reader.read(number if has_header else number - 1, first if has_header else None, warnings)

    return RawTable(names, chunks, headerless=not has_header)


def _column_names(grid: Grid, rows: list[GridRow], has_header: bool) -> list[str]:
    """A column without a name has an empty one."""
    if not has_header:
        return positional_names(max(map(extent, rows)))
    header = [cell_name(cell) for cell in rows[0]]
    return ["", *header] if grid.separated and has_bare_row_names(header, rows[1:], grid.starts_quoted) else header


class _BodyReader:
    """Yields the wanted columns a chunk at a time, so that the others are never held. The last has the warnings."""

    def __init__(
        self, grid: Grid, request: Request, header: list[str], features: Sequence[str], others: Sequence[str]
    ) -> None:
        self._grid, self._request = grid, request
        self._width, self._named_width = len(header), extent(header)
        self._positions = {name: header.index(name) for name in [*features, *others]}
        self._feature_positions = [self._positions[name] for name in features]
        self._pending: list[GridRow] = []
        self._numbers: list[int] = []
        self._broken: dict[int, str] = {}
        self._flushed = 0
        self._chunk_rows = 2 * ROWS_SEARCHED + _CELLS_PER_CHUNK // self._width
        self._notes: list[int] = []
        self._repeated_headers = 0

    def read(self, skipped: int, header_row: GridRow | None, warnings: list[str]) -> Iterator[Body]:
        layout, number = Layout(skipped, self._width, [*self._positions.values()], header_row), 0
        with closing(self._grid.rows(layout)) as rows:
            for row in rows:
                if isinstance(row, pa.Table):
                    yield self._flush()
                    yield self._run(row, number + 1)
                    number += len(row)
                elif (number := number + 1) <= skipped:
                    continue
                elif not (row and (is_filled(row[0]) or any(map(is_filled, row)))):
                    self._request.check_shape(rows=(number - skipped) // 4)  # Blank rows take time too.
                elif row == header_row:
                    self._repeated_headers += 1
                else:
                    if len(self._pending) + len(self._broken) >= self._chunk_rows:
                        yield self._flush(keep=ROWS_SEARCHED if len(self._pending) > ROWS_SEARCHED else 0)
                    self._add(row, number)
        if self._request.is_batch:  # Each row may be someone's decision, so what is not explained is rejected.
            self._reject_totals()
            warnings = [*warnings, *self._skipped_rows()]
        else:
            self._drop_last_notes()
            warnings = [*warnings, *self._skipped_rows(), *self._drop_total()]
        yield replace(self._flush(), warnings=warnings)

    def _run(self, run: Any, first: int) -> Body:
        self._flushed += len(run)
        self._request.check_shape(rows=self._flushed)
        cells = {name: run[str(position)].combine_chunks() for name, position in self._positions.items()}
        return Body(cells, range(first, first + len(run)))

    def _add(self, row: GridRow, number: int) -> None:
        if isinstance(row, Unsplit):
            self._broken[number] = (
                "It cannot be split into cells. Close each quote, and double any inside a cell. "
                f"A cell may have {csv.field_size_limit():,} characters."
            )
            return
        if len(row) != self._width:
            if self._grid.separated and (len(row) < self._named_width or extent(row) > self._width):
                self._broken[number] = (
                    f"It has {counted(len(row), 'cell')} where the header has {self._width}. Put quotes around cells "
                    "that hold the separator, and remove notes, cut rows and R's row names."
                )
                return
            row = [*row[: self._width], *[""] * (self._width - len(row))]
        if not (self._request.is_batch or self._flushed or self._pending) and self._is_note(row):
            self._notes.append(number)
        else:
            self._pending.append(row)
            self._numbers.append(number)

    def _drop_last_notes(self) -> None:
        while self._pending and self._is_note(self._pending[-1]):
            self._pending.pop()
            self._notes.append(self._numbers.pop())

    def _skipped_rows(self) -> Iterator[str]:
        if self._notes:
            yield (
                f"{counted(len(self._notes), 'row')} at the edge of the table, such as row {self._notes[0]}, had "
                "nothing in the model's columns, like units or notes. Such rows are skipped."
            )
        if self._repeated_headers:
            yield f"The header is repeated in {counted(self._repeated_headers, 'row')}. Such rows are skipped."

    def _is_note(self, row: GridRow) -> bool:
        positions = self._feature_positions
        return len(positions) > 2 and not any(str(row[at]).strip(" -–—") for at in positions)

    def _drop_total(self) -> list[str]:
        if not (label := self._total_label(len(self._pending) - 1)):
            return []
        self._pending.pop()
        return [f"Row {self._numbers.pop()}, labelled {quoted(label)}, was taken for a summary and skipped."]

    def _reject_totals(self) -> None:
        for index in reversed(range(len(self._pending))):
            if self._total_label(index):
                del self._pending[index]
                self._broken[self._numbers.pop(index)] = _LIKE_A_TOTAL
            elif not self._is_note(self._pending[index]):
                return

    def _total_label(self, index: int) -> str | None:
        if index < 1:
            return None
        cells = self._pending[index]
        position, label = next(((at, cell) for at, cell in enumerate(cells) if cell != ""), (0, ""))
        rest = [cell for cell in cells[position + 1 :] if is_filled(cell)]
        if not (isinstance(label, str) and _TOTAL.fullmatch(label.strip(" :")) and all(map(is_number, rest))):
            return None
        is_level = position in self._feature_positions and label in self._request.levels
        return None if is_level or any(row[position] == label for row in self._pending[:index]) else label

    def _flush(self, keep: int = 0) -> Body:
        """Pack the pending rows but the last few, which may yet turn out to be notes or a total."""
        count = len(self._pending) - keep
        broken = {at: fault for at, fault in self._broken.items() if not keep or at < self._numbers[count]}
        self._broken = {at: fault for at, fault in self._broken.items() if at not in broken}
        self._flushed += count + len(broken)
        self._request.check_shape(rows=self._flushed + keep)
        columns = list(zip(*self._pending[:count], strict=True)) or [()] * self._width
        cells = {name: self._grid.pack(columns[position]) for name, position in self._positions.items()}
        body = Body(cells, self._numbers[:count], broken=broken)
        del self._pending[:count], self._numbers[:count]
        return body
