"""Opens records: JSON, JSON Lines, or a list of dicts."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from treestill._errors import DataError
from treestill._tables.json_length import refuse_long_json
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import Body, RawTable, Request
from treestill._tables.text import open_text
from treestill._tables.wording import counted, quoted

_BLOCK = 2**18
_SPACE = re.compile(r"\s*")
_LAYOUT = 'Write a list of records such as [{"age": 41}, {"age": 29}], or one record to a line.'


def open_json(path: Path, request: Request) -> RawTable:
    with open_text(path, request.config.encoding) as file:
        refuse_long_json(file, request)
    with open_text(path, request.config.encoding) as file:
        values = _JsonStream(file).values()
        first = list(islice(values, 2))
        return open_records(_unwrapped(first[0]) if len(first) == 1 else chain(first, values), request)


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


def open_records(records: Iterable[Any], request: Request) -> RawTable:
    columns: dict[Any, list[Any]] = {}
    absent: dict[Any, int] = {}
    neighbours: dict[tuple[Any, Any], None] = {}
    count, has_gaps = 0, False
    for count, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise DataError(f"Row {count} is {quoted(record)}, not a record. {_LAYOUT}")
        if record.keys() != columns.keys():
            has_gaps = count > 1
            request.check_shape(columns=len(columns.keys() | record.keys()))
            for key in record:
                if key not in columns:
                    columns[key], absent[key] = [None] * (count - 1), count - 1
            for key in columns.keys() - record.keys():
                columns[key].append(None)
                absent[key] += 1
            request.check_size(count * len(columns), "has absent keys filled in and unpacks to")
        if has_gaps or count == 1:
            neighbours.update(dict.fromkeys(pairwise(record)))
        for key, value in record.items():
            columns[key].append(value)
        request.check_shape(rows=count)
    order = _written_order(columns, neighbours)
    names = [str(key).encode(errors="replace").decode().strip() for key in order]
    refuse_duplicates(names, "A record")
    keys = {name: key for name, key in zip(names, order, strict=True) if name}

    def load(wanted: Sequence[str]) -> Body:
        warnings = [
            f"The key {quoted(name)} is absent from {counted(absent[keys[name]], 'record')}, and was read as missing."
            for name in wanted
            if absent[keys[name]]
        ]
        cells = {name: np.fromiter(columns[keys[name]], dtype=object, count=count) for name in wanted}
        return Body(cells, range(1, count + 1), warnings)

    return RawTable(list(keys), load)


def _written_order(keys: Collection[Any], neighbours: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Put a key that the first records leave out in its place, since an unnamed input takes columns by their order."""
    sorter = TopologicalSorter[Any](dict.fromkeys(keys, ()))
    for before, after in neighbours:
        sorter.add(after, before)
    try:
        return list(sorter.static_order())
    except CycleError:  # The records keep to no one order.
        return list(keys)


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        refuse_duplicates([key for key, _ in pairs], "A record")
    return record


class _JsonStream:
    """Decodes a list's items, or a run of values, one at a time, so that the file's text is not held whole."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._decode = json.JSONDecoder(object_pairs_hook=_record).raw_decode
        self._text, self._position, self._lines_before = "", 0, 0

    def values(self) -> Iterator[Any]:
        if not self._accept("["):
            while self._peek():
                yield self._value()
            return
        while not self._accept("]"):
            yield self._value()
            if not self._accept(",") and self._peek() != "]":
                raise self._fault("Expecting ',' or ']'", self._position)
        if self._peek():
            raise self._fault("Extra data after the list", self._position)

    def _peek(self) -> str:
        while True:
            if space := _SPACE.match(self._text, self._position):
                self._position = space.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _accept(self, character: str) -> bool:
        found = self._peek() == character
        self._position += found
        return found

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, self._position = self._decode(self._text, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 20
                if not (may_be_cut and self._read_more()):
                    raise self._fault(error.msg, error.pos) from None
            except DataError:
                raise
            except (RecursionError, ValueError):
                raise self._fault("A value is nested too deeply or has too many digits", self._position) from None
            else:
                return value

    def _read_more(self) -> bool:
        more = self._file.read(max(_BLOCK, len(self._text) - self._position))
        if more:
            self._lines_before += self._text.count("\n", 0, self._position)
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _fault(self, cause: str, position: int) -> DataError:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return DataError(f"The table is not valid JSON on line {line}: {cause}. {_LAYOUT}")
