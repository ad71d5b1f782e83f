"""Finds where a grid's table starts, below any titles, and whether it has a header."""

import re
from collections import Counter

from treestill._tables import spellings
from treestill._tables.grid import GridRow, NumberedRow, cell_name, is_filled, is_number
from treestill._tables.names import loose_name

_ROW_NAME = re.compile(r"[1-9]\d*(\.\d+)?")  # R calls a second copy of row 7 "7.1".
_LETTER = re.compile(r"[^\W\d_]")


def find_start(sample: list[NumberedRow], expected: frozenset[str]) -> tuple[int, bool]:
    """Return the position of the table's first row in the sample, and whether that row is a header."""
    rows = [row for _, row in sample]
    filled = [sum(map(is_filled, row)) for row in rows]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    # Titles fill few cells. A header may leave out one, above an index column.
    is_full = [count >= max(min(usual, 2), usual - 1) for count in filled]
    if (named := _row_with_expected_names(rows, is_full, expected)) is not None:
        return named, True
    start = _below_titles(rows, filled, is_full.index(True))
    has_every_name = len(expected) > 1 and expected <= {loose_name(cell_name(cell)) for cell in rows[start]}
    if has_every_name or not _is_data(rows[start]):
        return start, True
    # The first full row is data. Above it may be sparser data, and a header with gaps.
    while start and _is_data(rows[start - 1]):
        start -= 1
    return (start - 1, True) if start and filled[start - 1] > 1 else (start, False)


def expected_names_in(row: GridRow, keys: frozenset[str]) -> int:
    """Count the names in a row. Numbers are left out, as a row of data could hold them."""
    words = (cell for cell in row if isinstance(cell, str) and _LETTER.search(cell)) if keys else ()
    return len(keys.intersection(loose_name(word.strip()[:200]) for word in words))


def has_bare_row_names(header: list[str], rows: list[GridRow], are_quoted: bool) -> bool:
    """R's write.table starts each row with its name, and gives that column no place in the header.

    A cell too many may as well be a stray separator, so the names must be R's own: 1, 2, 3, or numbers in quotes.
    """
    if not all(len(row) == len(header) + 1 for row in rows) or not any(is_filled(row[-1]) for row in rows):
        return False
    names = [row[0] for row in rows]
    if are_quoted and len(set(names)) == len(names) and all(map(_ROW_NAME.fullmatch, names)):
        return True
    return len(rows) > 1 and names == [str(number + 1) for number in range(len(rows))]


def _row_with_expected_names(rows: list[GridRow], is_full: list[bool], expected: frozenset[str]) -> int | None:
    """A lone name may be a title's word or a cell, so it counts only in a row that could be the header anyway."""
    matches = [expected_names_in(row, expected) for row in rows]
    best = max(range(len(rows)), key=lambda index: (matches[index], is_full[index]))
    could_be_header = is_full[best] and (best == is_full.index(True) or len(expected) == 1)
    return best if matches[best] > 1 or (matches[best] and could_be_header) else None


def _below_titles(rows: list[GridRow], filled: list[int], start: int) -> int:
    """A fuller line of words just below a row makes that row a title."""
    while start + 1 < len(rows) and filled[start + 1] > filled[start] and not any(map(is_number, rows[start + 1])):
        start += 1
    return start


def _is_data(row: GridRow) -> bool:
    cells = [cell_name(cell) for cell in row if is_filled(cell)]
    is_default_header = len(cells) > 1 and cells == [str(position) for position in range(len(cells))]
    values = spellings.MISSING | {"true", "false"}
    return (
        not is_default_header
        and any(map(is_number, cells))
        and all(is_number(cell) or cell.lower() in values for cell in cells)
    )
