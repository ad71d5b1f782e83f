"""Writes CSV that a spreadsheet opens as data, never as formulas."""

import csv
import io
import re
from collections.abc import Iterable

# Spreadsheets skip leading blanks and accept the full-width signs too. Marking a leading apostrophe as well
# makes the change reversible: remove one apostrophe from any cell that starts with one.
_NEEDS_MARK = re.compile("['\t\r\n]|[\\s\x00-\x1f\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def write_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return RFC 4180 text. Numbers keep every digit, None is empty, and text that could run gets an apostrophe."""
    buffer = io.StringIO()
    # Quoted text stays in one cell even where the locale splits at semicolons or tabs.
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if _NEEDS_MARK.match(text) else text
