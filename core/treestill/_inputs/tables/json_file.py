"""Opens JSON and JSON Lines a value at a time, so that a file past the row limit is never held."""

import contextlib
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import ijson

from treestill._base.errors import DataError
from treestill._inputs.tables.names import refuse_duplicates
from treestill._inputs.tables.raw import RawTable, Request
from treestill._inputs.tables.records import RECORDS_CURE, open_records
from treestill._inputs.tables.text import open_text

Events = Iterator[tuple[str, Any]]

_BLOCK = 2**16
_STRING = r'"(?:[^"\\]++|\\.)*+"'
# Text up to a place where it can be cut: its last complete string, or a comma after that.
_WHOLE = re.compile(rf'(?:[^"]*+{_STRING})*+(?:[^"]*(?=,))?', re.DOTALL)
# What programs and people write, and a strict parser refuses: Python's constants, a last comma, half of an emoji,
# and a number too long for Python.
_LAX = re.compile(r"NaN|Infinity|,(?=\s*\])|\\u[dD]|(?<![\d.])\d{400,}+(?![.eE])")
_STRING_OR_LAX = re.compile(f"{_STRING}|{_LAX.pattern}", re.DOTALL)


def open_json(path: Path, request: Request) -> RawTable:
    try:
        with open_text(path, request.config.encoding) as file:
            return open_records(_records(_events(file.read), request), request)
    except DataError:
        raise
    except (ijson.JSONError, json.JSONDecodeError) as error:
        cause = str(error).partition("\n")[0].split("error: ")[-1].rstrip(".")
        where = f" on line {_faulty_line(path, request)}"
    except (RecursionError, ArithmeticError):
        cause, where = "A value is nested too deeply or has too many digits", ""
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
        return _record([(key, _value(next(events), events, request)) for _, key in _until("end_map", events, request)])
    return float(value) if type(value) is Decimal else value


def _until(end: str, events: Events, request: Request) -> Events:
    """Yield the event that starts each entry of a list or an object. A short one may be the cells of one row."""
    most = max(request.limits.table_rows, request.limits.table_columns)
    for count, event in enumerate(events):
        if event[0] == end:
            return
        if count == most:
            request.check_shape(rows=count + 1)
        yield event


def _events(read: Callable[[int], str]) -> Events:
    events: Events = ijson.basic_parse(ijson.from_iter(_standard_json(read)), multiple_values=True)
    return events


def _standard_json(read: Callable[[int], str]) -> Iterator[bytes]:
    rest, more = "", True
    while more:
        text = rest + (block := read(max(_BLOCK, len(rest))))
        more, whole = bool(block), _WHOLE.match(text)
        cut = whole.end() if whole and more else len(text)
        text, rest = text[:cut], text[cut:]
        if text:
            yield (_STRING_OR_LAX.sub(_standard, text) if _LAX.search(text) else text).encode(errors="replace")


def _standard(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == '"':
        return json.dumps(json.loads(token), ensure_ascii=False) if "\\u" in token else token
    return {"NaN": "null", ",": ""}.get(token, "1e999")


def _faulty_line(path: Path, request: Request) -> int:
    """ijson names no line, so it is given the file again, a line at a time."""
    lines = 0

    def read(size: int) -> str:
        nonlocal lines
        line = file.readline(size)
        lines += bool(line) and (len(line) < size or line.endswith("\n"))
        return line

    with open_text(path, request.config.encoding) as file, contextlib.suppress(ijson.JSONError, ValueError):
        deque(_events(read), maxlen=0)
    return max(lines, 1)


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
