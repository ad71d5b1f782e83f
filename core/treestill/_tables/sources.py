"""Opens a table of any supported format, which is judged by content: an upload may have no useful name."""

import os
import re
from pathlib import Path
from typing import Any

from treestill._base.errors import DataError
from treestill._base.wording import counted, listed
from treestill._tables.delimited import open_delimited
from treestill._tables.files import File, contents, not_text, open_text, start_of
from treestill._tables.frames import open_in_memory
from treestill._tables.json_file import open_json
from treestill._tables.parquet import open_parquet
from treestill._tables.raw import RawTable, Request
from treestill._tables.workbook import open_workbook

_FORMATS = "CSV, TSV, Parquet, xlsx, JSON or JSON Lines"
_PARQUET = re.compile(rb"PAR[1E][^ -~\t\r\n]")
_UNSUPPORTED = {
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|(?s:.{257})ustar[\0 ]": "a 7z, rar, lz4 or tar archive",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed twice",
    rb"HEADER RECORD\*{7}LIB|\*\*COMPRESSED\*\*": "a SAS transport file",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS data set",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "a Stata file",
    rb"RD[XA][23]\n|X\n\0\0\0": "an R data file",
    rb"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    rb"ARROW1|FEA1\0|\xff{4}": "an Arrow or Feather file",
    rb"ORC[^ -~]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"%PDF-": "a PDF document",
    rb"SQLite format": "a database",
    rb"<\?xml|<!DOCTYPE|<!doctype|<html": "a web page or XML document",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{])')


def open_table(source: Any, request: Request) -> RawTable:
    if not isinstance(source, str | os.PathLike):
        return open_in_memory(source, request)
    try:
        files = contents(Path(source), request) if "\0" not in str(source) else {}
        others = [name for name, file in files.items() if not _PARQUET.match(start_of(file))]
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise DataError(f"The table {source!s:.200} cannot be opened: {error.strerror}.") from None
    if files and not others:
        return open_parquet(files, request)
    if len(files) != 1:
        raise DataError(
            f"The table is a folder or an archive of {counted(len(files), 'file')}, and those that are not Parquet "
            f"are: {listed(others, 5)}. Send one table, or only the Parquet parts of one."
        )
    return _open_file(files[others[0]], request)


def _open_file(file: File, request: Request) -> RawTable:
    start = start_of(file)
    if start.startswith(b"PK\x03\x04"):
        return open_workbook(file, request)
    for signature, kind in _UNSUPPORTED.items():
        if re.match(signature, start):
            raise DataError(f"The table is {kind}. Send it as {_FORMATS}.")
    with open_text(file, request.config.encoding) as text:
        opening = text.read(4096)
    if "\0" in re.split("[\r\n]", opening)[0] or opening.count("\0") > len(opening) / 3:
        raise not_text(request.config.encoding, f"its first line holds NUL bytes, so it may not be {_FORMATS} at all")
    return open_json(file, request) if _JSON_START.match(opening) else open_delimited(file, request)
