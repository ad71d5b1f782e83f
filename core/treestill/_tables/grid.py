"""The rows of a text file or a worksheet, before the table has been found in them."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from treestill._tables import spellings
from treestill._tables.levels import number_level
from treestill._tables.raw import Cells

GridRow = Sequence[Any]
Rows = Generator[GridRow, None, None]
NumberedRow = tuple[int, GridRow]

ROWS_SEARCHED = 100
_CELLS_SEARCHED = 100_000


class Unsplit(list[str]):
    """A line that could not be split into cells, as a row of one."""


class Layout(NamedTuple):
    """Where the table is: how many rows stand above its first, its width, and the positions of the wanted columns."""

    start: int
    width: int
    wanted: Sequence[int]
    header: GridRow | None


@dataclass(frozen=True)
class Grid:
    """Rows that can be read again from the start. Empty cells are empty strings."""

    rows: Callable[[Layout | None], Rows]  # Given a layout, it may yield many rows at once, as an Arrow table.
    pack: Callable[[Sequence[Any]], Cells]
    separated: bool  # Cells are told apart by a separator, so a row of another length is a fault.
    starts_quoted: bool = False  # Every line does.


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def is_number(cell: Any) -> bool:
    return bool(spellings.readings(cell.strip())) if isinstance(cell, str) else isinstance(cell, int | float)


def cell_name(cell: Any) -> str:
    return number_level(cell) if isinstance(cell, float) and cell == cell else str(cell).strip()


def first_rows(rows: Rows) -> list[NumberedRow]:
    """Return the first rows that are not blank, numbered as a spreadsheet shows them."""
    sample, cells = [], 0
    with closing(rows):
        for number, row in islice(enumerate(rows, 1), 100 * ROWS_SEARCHED):
            if any(map(is_filled, row)):
                sample.append((number, row))
                cells += len(row)
            if len(sample) == ROWS_SEARCHED or cells > _CELLS_SEARCHED:
                break
    return sample


def extent(row: GridRow) -> int:
    return next((index + 1 for index in reversed(range(len(row))) if is_filled(row[index])), 0)
