"""Opens JSON and JSON Lines a value at a time, so that a file past the row limit is never held."""

import contextlib
import json
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import ijson

from treestill._base.errors import DataError, TreestillError
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import RawTable, Request
from treestill._tables.records import RECORDS_CURE, open_record_stream, open_records
from treestill._tables.text import open_text

Events = Iterator[tuple[str, Any]]

_BLOCK = 2**16
_LINES_SEARCHED = 10
_LONGEST_LINE = 2**22
_STRING = r'"(?:[^"\\]++|\\.)*+"'
# Text up to a place where it can be cut: its last complete string, or a comma after that.
_WHOLE = re.compile(rf'(?:[^"]*+{_STRING})*+(?:[^"]*(?=,))?', re.DOTALL)
# What Python writes or reads and ijson does not: its constants, half of an emoji, a huge number, and a last comma.
# Such a value travels through ijson as a string that starts with `_RAW`, a character that no text may hold.
_LAX = re.compile(rf"{_STRING}|NaN|-?Infinity|-?\d[\d.eE+-]*+|,(?=\s*\])", re.DOTALL)
_RAW = "\ufdd0"
_DIGITS_ALIKE = bytes.maketrans(b"123456789ED", b"000000000ed")
_SIGNS_OF_LAXITY = (b"NaN", b"Infinity", b"\\ud", b"0" * 19, b"e000", b",]", _RAW.encode(), b"\\ufdd0")


def open_json(path: Path, request: Request) -> RawTable:
    if not request.in_chunks:
        return open_records(_all_records(path, request), request)
    with contextlib.closing(_by_line(path, request)) as lines:
        opening = list(islice(lines, _LINES_SEARCHED))
    with open_text(path, request.config.encoding) as file:
        is_list = file.read(_BLOCK).lstrip().startswith("[")
    is_lines = not is_list and len(opening) > 1 and 2 * sum(isinstance(line, dict) for line in opening) >= len(opening)
    return open_record_stream(partial(_by_line if is_lines else _all_records, path, request), request)


def _by_line(path: Path, request: Request) -> Generator[Any, None, None]:
    """Yield the value of each line that is not blank, or None if it has none."""
    with open_text(path, request.config.encoding) as file:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                while (rest := file.readline(_BLOCK)) and not rest.endswith(("\n", "\r")):
                    pass
            if text := line.strip():
                try:
                    value = json.loads(text, object_pairs_hook=_record)
                except (ValueError, RecursionError):
                    value = None
                yield value


def _all_records(path: Path, request: Request) -> Iterator[Any]:
    try:
        with open_text(path, request.config.encoding) as file:
            yield from _records(_events(_standard_json(file)), request)
        return
    except TreestillError:
        raise
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].split("error: ")[-1].rstrip(".")
        where = f" on line {_faulty_line(path, request)}"
    except (RecursionError, ValueError):
        cause, where = "A value is malformed, nested too deeply or has too many digits", ""
    raise DataError(f"The table is not valid JSON{where}: {cause}. {RECORDS_CURE}")


def _records(events: Events, request: Request) -> Iterable[Any]:
    first = next(events)
    if first[0] == "start_array":
        return _items_then_nothing(events, request)
    values = (_value(event, events, request) for event in chain([first], events))
    opening = list(islice(values, 2))
    return _unwrapped(opening[0]) if len(opening) == 1 else chain(opening, values)


def _items_then_nothing(events: Events, request: Request) -> Iterator[Any]:
    items = (_value(event, events, request) for event in _until("end_array", events, request))
    opening = list(islice(items, 2))
    yield from _unwrapped(opening[0]) if len(opening) == 1 else chain(opening, items)
    if next(events, None):
        raise DataError(f"The table is not valid JSON: there is more after its list. {RECORDS_CURE}")


def _value(event: tuple[str, Any], events: Events, request: Request) -> Any:
    kind, value = event
    if kind == "start_array":
        return [_value(item, events, request) for item in _until("end_array", events, request)]
    if kind == "start_map":
        keys = (json.loads(key[1:]) if key[:1] == _RAW else key for _, key in _until("end_map", events, request))
        return _record([(key, _value(next(events), events, request)) for key in keys])
    return json.loads(value[1:]) if kind == "string" and value.startswith(_RAW) else value


def _until(end: str, events: Events, request: Request) -> Events:
    """Yield the event that starts each entry of a list or an object. A short one may be the cells of one row."""
    most = max(request.limits.table_rows, request.limits.table_columns)
    for count, event in enumerate(events):
        if event[0] == end:
            return
        if count == most:
            request.check_shape(rows=count + 1)
        yield event


def _events(blocks: Iterable[bytes]) -> Events:
    events: Events = ijson.basic_parse(ijson.from_iter(blocks), multiple_values=True, use_float=True)
    return events


def _standard_json(file: TextIO) -> Iterator[bytes]:
    rest, more = "", True
    while more:
        block = file.read(max(_BLOCK, len(rest))).replace("\x1e", " ")  # It parts the records of RFC 7464.
        # A last line end makes an unclosed string an error.
        text, more = rest + (block or "\n"), bool(block)
        cut = whole.end() if more and (whole := _WHOLE.match(text)) else len(text)
        text, rest = text[:cut], text[cut:]
        if text:
            yield (_LAX.sub(_standard, text) if _may_be_lax(text) else text).encode()


def _may_be_lax(text: str) -> bool:
    outline = text.encode().translate(_DIGITS_ALIKE, b" \t\r\n+-")
    return any(sign in outline for sign in _SIGNS_OF_LAXITY)


def _standard(match: re.Match[str]) -> str:
    token = match[0]
    if token == ",":
        return ""
    return json.dumps(_RAW + token) if _may_be_lax(token) else token


def _faulty_line(path: Path, request: Request) -> int:
    """ijson names no line, so it is given the file again, a line at a time."""
    number = 1

    def lines(file: TextIO) -> Iterator[bytes]:
        nonlocal number
        ended = 0
        for block in _standard_json(file):
            for line in block.splitlines(keepends=True):
                number, ended = ended + 1 if line.strip() else number, ended + line.endswith(b"\n")
                yield line

    with open_text(path, request.config.encoding) as file, contextlib.suppress(ijson.JSONError):
        deque(_events(lines(file)), maxlen=0)
    return number


def _unwrapped(document: Any) -> Iterable[Any]:
    """Return the records of a lone JSON value, which may be a whole table in one of pandas' layouts."""
    if not isinstance(document, dict):
        return [document]
    header, rows = document.get("columns"), document.get("data")
    if (
        isinstance(header, list)
        and isinstance(rows, list)
        and all(isinstance(row, list) and len(row) == len(header) for row in rows)
    ):
        return (_record(list(zip(map(str, header), row, strict=True))) for row in rows)
    parts = list(document.values())
    tables = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdigit() for key in document):
            return parts
        return ({name: part[label] for name, part in document.items()} for label in parts[0])
    return [document]


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        refuse_duplicates([key for key, _ in pairs], "A record")
    return record
