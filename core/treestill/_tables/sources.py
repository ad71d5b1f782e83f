"""Opens a table of any supported format, which is judged by content: an upload may have no useful name."""

import os
import re
from pathlib import Path
from typing import Any

from treestill._base.errors import DataError
from treestill._tables.delimited import open_delimited
from treestill._tables.frames import open_in_memory
from treestill._tables.json_file import open_json
from treestill._tables.parquet import open_parquet
from treestill._tables.raw import RawTable, Request
from treestill._tables.text import ENCODING_CURE, open_text
from treestill._tables.workbook import open_workbook

_FORMATS = "CSV, TSV, Parquet, xlsx, JSON or JSON Lines"
_UNSUPPORTED = {
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "a compressed archive",
    (b"\xd0\xcf\x11\xe0",): "an old xls workbook, or one with a password",
    (b"ARROW1",): "an Arrow or Feather file",
    (b"\x93NUMPY",): "a NumPy file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle",
    (b"%PDF-",): "a PDF document",
    (b"SQLite format",): "a database",
    (b"<?xml", b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page or XML document",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{])')


def open_table(source: Any, request: Request) -> RawTable:
    if not isinstance(source, str | os.PathLike):
        return open_in_memory(source, request)
    path = Path(source)
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except (OSError, ValueError) as error:
        raise DataError(f"The table {source!s:.200} cannot be opened: {getattr(error, 'strerror', error)}.") from None
    request.check_size(path.stat().st_size)
    if re.match(rb"PAR[1E][^ -~\t\r\n]", start):
        return open_parquet(path, request)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return open_workbook(path, request)
    for signatures, kind in _UNSUPPORTED.items():
        if start.startswith(signatures):
            raise DataError(f"The table is {kind}. Send it as {_FORMATS}.")
    with open_text(path, request.config.encoding) as text:
        opening = text.read(4096)
    if "\0" in opening:
        raise DataError(f"The table holds NUL bytes: it is not {_FORMATS}, or has another encoding. {ENCODING_CURE}")
    return open_json(path, request) if _JSON_START.match(opening) else open_delimited(path, request)
