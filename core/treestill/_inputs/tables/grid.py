"""Finds the table in the rows of a text file or worksheet: below any titles, and without blank rows and totals."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from treestill._base.errors import DataError
from treestill._base.wording import counted, quoted
from treestill._inputs.tables import spellings
from treestill._inputs.tables.levels import number_level
from treestill._inputs.tables.names import loose_name, refuse_duplicates
from treestill._inputs.tables.raw import Body, Cells, RawTable, Request, positional_names

GridRow = Sequence[Any]
Rows = Generator[GridRow, None, None]
NumberedRow = tuple[int, GridRow]

_ROWS_SEARCHED = 100
_CELLS_SEARCHED = 100_000
_CELLS_PER_CHUNK = 50_000
_LETTER = re.compile(r"[^\W\d_]")
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|average|mean", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """Rows that can be read again from the start. Empty cells are empty strings."""

    rows: Callable[[], Rows]
    pack: Callable[[list[Sequence[Any]]], Cells]  # Chunks of one column, each from `pack_chunk`.
    pack_chunk: Callable[[Sequence[Any]], Any]
    separated: bool  # Cells are told apart by a separator, so a row of another length is a fault.
    least_rows: Callable[[], int] = lambda: 0  # A quick count of the rows that are not blank, if there is one.


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _is_number(cell: Any) -> bool:
    return bool(spellings.readings(cell.strip())) if isinstance(cell, str) else isinstance(cell, int | float)


def _name(cell: Any) -> str:
    return number_level(cell) if isinstance(cell, float) and cell == cell else str(cell).strip()


def first_rows(rows: Rows) -> list[NumberedRow]:
    """Return the first rows that are not blank, numbered as a spreadsheet shows them."""
    sample, cells = [], 0
    with closing(rows):
        for number, row in islice(enumerate(rows, 1), 100 * _ROWS_SEARCHED):
            if any(map(_is_filled, row)):
                sample.append((number, row))
                cells += len(row)
            if len(sample) == _ROWS_SEARCHED or cells > _CELLS_SEARCHED:
                break
    return sample


def expected_names_in(row: GridRow, keys: frozenset[str]) -> int:
    """Count the names in a row. Numbers are left out, as a row of data could hold them."""
    words = (cell for cell in row if isinstance(cell, str) and _LETTER.search(cell)) if keys else ()
    return len(keys.intersection(loose_name(word.strip()[:200]) for word in words))


def _find_header(sample: list[NumberedRow], expected: frozenset[str]) -> tuple[int, bool]:
    """Return the position of the table's first row in the sample, and whether that row is a header."""
    filled = [sum(map(_is_filled, row)) for _, row in sample]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    # Titles fill few cells. A header may leave out one, above an index column.
    least = max(min(usual, 2), usual - 1)
    start = next(index for index, count in enumerate(filled) if count >= least)
    matches = [expected_names_in(row, expected) for _, row in sample]
    best = max(range(len(sample)), key=lambda index: (matches[index], filled[index] >= least))
    if matches[best] > 1 or (matches[best] and (best <= start or len(expected) == 1) and filled[best] >= least):
        return best, True
    for index in range(start + 1, len(sample)):  # A fuller line of words just below is the header under a title.
        if any(map(_is_number, sample[index][1])) or filled[index] <= filled[start]:
            break
        start = index
    is_named = len(expected) > 1 and expected <= {loose_name(_name(cell)) for cell in sample[start][1]}
    if is_named or not _is_data(sample[start][1]):
        return start, True
    # The first full row is data. Above it may be sparser data, and a header with gaps.
    while start and _is_data(sample[start - 1][1]):
        start -= 1
    return (start - 1, True) if start and filled[start - 1] > 1 else (start, False)


def _is_data(row: GridRow) -> bool:
    cells = [_name(cell) for cell in row if _is_filled(cell)]
    is_default_header = len(cells) > 1 and cells == [str(position) for position in range(len(cells))]
    values = spellings.MISSING | {"true", "false"}
    return (
        not is_default_header
        and any(map(_is_number, cells))
        and all(_is_number(cell) or cell.lower() in values for cell in cells)
    )


def open_grid(grid: Grid, request: Request, notes: Sequence[str] = ()) -> RawTable:
    sample = first_rows(grid.rows())
    if not sample:
        raise DataError("The table is empty. It needs a header and rows.")
    start, has_header = _find_header(sample, request.expected_keys)
    number, first = sample[start]
    if has_header:
        header = [_name(cell) for cell in first]
        if grid.separated and _has_bare_row_names(header, [row for _, row in sample[start + 1 :]]):
            header.insert(0, "")
    else:
        header = positional_names(max(_extent(row) for _, row in sample[start:]))
    names = [name for name in header if name]
    request.check_shape(rows=grid.least_rows() - start - has_header, columns=len(names))
    refuse_duplicates(header, f"The header in row {number}")
    warnings = list(notes)
    if start:
        warnings.append(f"The table starts in row {number}. The text above it was skipped.")
    if not has_header:
        warnings.append(f"Row {number} holds only values, so it was read as data and not as a header.")

    def load(wanted: Sequence[str]) -> Body:
        reader = _BodyReader(grid, request, header, wanted)
        return reader.read(number if has_header else number - 1, first if has_header else None, warnings)

    return RawTable(names, load, headerless=not has_header)


def _extent(row: GridRow) -> int:
    return next((index + 1 for index in reversed(range(len(row))) if _is_filled(row[index])), 0)


def _has_bare_row_names(header: list[str], rows: list[GridRow]) -> bool:
    """R's write.table starts each row with its number, and gives that column no place in the header."""
    return len(rows) > 1 and all(
        len(row) == len(header) + 1 and row[0] == str(number) for number, row in enumerate(rows, 1)
    ) and any(_is_filled(row[-1]) for row in rows)  # fmt: skip


class _BodyReader:
    """Collects the wanted columns a chunk at a time, so that the others are never held."""

    def __init__(self, grid: Grid, request: Request, header: list[str], wanted: Sequence[str]) -> None:
        self._grid, self._request = grid, request
        self._width, self._named_width = len(header), _extent(header)
        self._positions = {name: header.index(name) for name in wanted}
        self._chunks: dict[str, list[Any]] = {name: [] for name in wanted}
        self._pending: list[GridRow] = []
        self._numbers = array("q")

    def read(self, skipped: int, header_row: GridRow | None, warnings: list[str]) -> Body:
        pending, numbers, width = self._pending, self._numbers, self._width
        chunk_rows = 2 * _ROWS_SEARCHED + _CELLS_PER_CHUNK // width
        repeats, notes = 0, []
        with closing(self._grid.rows()) as rows:
            for number, row in islice(enumerate(rows, 1), skipped, None):
                if not (row and (_is_filled(row[0]) or any(map(_is_filled, row)))):
                    self._request.check_shape(rows=(number - skipped) // 4)  # Blank rows take time too.
                elif row == header_row:
                    repeats += 1
                else:
                    if len(pending) >= chunk_rows:
                        self._flush(keep=_ROWS_SEARCHED)
                    fitted = row if len(row) == width else self._fitted(row, number)
                    if not numbers and self._is_note(fitted):
                        notes.append(number)
                    else:
                        pending.append(fitted)
                        numbers.append(number)
        while pending and self._is_note(pending[-1]):
            pending.pop()
            notes.append(numbers.pop())
        if notes:
            warnings = [
                *warnings,
                f"{counted(len(notes), 'row')} at the edge of the table, such as row {notes[0]}, had nothing in the "
                "model's columns, like units or notes. Such rows are skipped.",
            ]
        if repeats:
            warnings = [*warnings, f"The header is repeated in {counted(repeats, 'row')}. Such rows are skipped."]
        warnings = warnings + self._drop_total()
        self._flush()
        return Body({name: self._grid.pack(chunks) for name, chunks in self._chunks.items()}, numbers, warnings)

    def _fitted(self, row: GridRow, number: int) -> GridRow:
        if self._grid.separated and (len(row) < self._named_width or _extent(row) > self._width):
            raise DataError(
                f"Row {number}, which starts with {quoted(row[0])}, has {counted(len(row), 'cell')} where the header "
                f"has {self._width}. Put quotes around cells that hold the separator, and remove notes and cut rows."
            )
        return [*row[: self._width], *[""] * (self._width - len(row))]

    def _is_note(self, row: GridRow) -> bool:
        return len(self._positions) > 2 and not any(str(row[at]).strip(" -–—") for at in self._positions.values())

    def _drop_total(self) -> list[str]:
        if len(self._pending) < 2:
            return []
        position, label = next(((index, cell) for index, cell in enumerate(self._pending[-1]) if cell != ""), (0, ""))
        rest = [cell for cell in self._pending[-1][position + 1 :] if _is_filled(cell)]
        is_total = isinstance(label, str) and _TOTAL.fullmatch(label.strip(" :")) and all(map(_is_number, rest))
        if not is_total or any(row[position] == label for row in self._pending[:-1]):
            return []
        self._pending.pop()
        return [f"Row {self._numbers.pop()}, labelled {quoted(label)}, was taken for a summary and skipped."]

    def _flush(self, keep: int = 0) -> None:
        """Pack the pending rows but the last few, which may yet turn out to be notes or a total."""
        self._request.check_shape(rows=len(self._numbers))
        packed = slice(len(self._pending) - keep)
        columns = list(zip(*self._pending[packed], strict=True)) or [()] * self._width
        for name, position in self._positions.items():
            self._chunks[name].append(self._grid.pack_chunk(columns[position]))
        del self._pending[packed]
