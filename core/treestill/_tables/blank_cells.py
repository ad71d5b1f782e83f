"""Finds the cells of a worksheet that read as blank and are not: merged ones, and formulas that were never computed.

openpyxl's streaming reader reports neither, so they are looked up in the sheet's XML.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from openpyxl.reader.workbook import WorkbookParser
from openpyxl.utils import column_index_from_string

from treestill._tables.grid import Rows

_BLOCK = 2**20
_LONGEST_CELL = 2**16
# A formula whose result is empty text has the type "str", and is truly blank.
_UNCOMPUTED = re.compile(
    rb'<c (?![^<>]*\bt="str")[^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*>\s*'
    rb"<f\b[^<>]*(?:/>|>[^<]*</f>)\s*(?:<v\s*/>|<v></v>)?\s*</c>"
)
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})"')


class _Uncomputed:
    """Neither a number nor text, so it is refused in any column that is read."""

    def __str__(self) -> str:
        return "=… (a formula with no saved value: save the file in Excel first)"


class BlankCells:
    def __init__(self, archive: zipfile.ZipFile, title: str) -> None:
        self._uncomputed: dict[int, set[int]] = defaultdict(set)  # Columns, by row.
        self._merged: dict[int, dict[int, int]] = defaultdict(dict)  # Last rows, by first row and column.
        parser = WorkbookParser(archive, "xl/workbook.xml", keep_links=False)
        parser.parse()
        member = next(link.target for sheet, link in parser.find_sheets() if sheet.name == title)
        with archive.open(member) as xml:
            block = b""
            while more := xml.read(_BLOCK):
                block = block[-_LONGEST_CELL:] + more
                for column, row in _UNCOMPUTED.findall(block):
                    self._uncomputed[int(row)].add(_position(column))
                for column, first, last in _MERGED_DOWN.findall(block):
                    self._merged[int(first)][_position(column)] = int(last)

    def filled(self, rows: Iterable[list[Any]]) -> Rows:
        """Repeat a cell that is merged down its column in each of its rows, and mark the formulas."""
        spans: dict[int, tuple[int, Any]] = {}
        for number, row in enumerate(rows, 1):
            for column in self._uncomputed.get(number, ()):
                _put(row, column, _Uncomputed())
            spans = {column: span for column, span in spans.items() if span[0] >= number}
            if spans and row.count("") < len(row):
                for column, (_, value) in spans.items():
                    _put(row, column, value)
            for column, last in self._merged.get(number, {}).items():
                if column < len(row):
                    spans[column] = last, row[column]
            yield row


def _position(letters: bytes) -> int:
    return column_index_from_string(letters.decode()) - 1


def _put(row: list[Any], column: int, value: Any) -> None:
    row += [""] * (column + 1 - len(row))
    row[column] = value
