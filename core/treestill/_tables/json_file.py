"""Opens JSON and JSON Lines a value at a time, so that a file past the row limit is never held."""

import contextlib
import json
import re
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from treestill._base.errors import DataError, TreestillError
from treestill._tables.files import File, open_text
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import RawTable, Request
from treestill._tables.records import RECORDS_CURE, open_records

_BLOCK = 2**16
_LINES_SEARCHED = 10
_LONGEST_LINE = 2**22
_FILLED = re.compile(r"[^ \t\r\n\x1e]")  # The last parts the records of RFC 7464.


def open_json(file: File, request: Request) -> RawTable:
    """A batch's JSON Lines are read by line, so that a broken one costs only itself."""
    with open_text(file, request.config.encoding) as text:
        is_list = text.read(_BLOCK).lstrip().startswith("[")
    with contextlib.closing(_by_line(file, request)) as lines:
        opening = list(islice(lines, _LINES_SEARCHED if request.is_batch and not is_list else 0))
    is_lines = len(opening) > 1 and 2 * sum(isinstance(line, dict) for line in opening) >= len(opening)
    return open_records(partial(_by_line if is_lines else _all_records, file, request), request)


def _by_line(file: File, request: Request) -> Generator[Any, None, None]:
    """Yield the value of each line that is not blank, or None if it has none."""
    with open_text(file, request.config.encoding) as text:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                while (rest := text.readline(_BLOCK)) and not rest.endswith(("\n", "\r")):
                    pass
            if line := line.strip():
                try:
                    value = _DECODER.decode(line)
                except (ValueError, RecursionError):
                    value = None
                yield value


def _all_records(file: File, request: Request) -> Iterator[Any]:
    with open_text(file, request.config.encoding) as text:
        scanner = _Scanner(text, request)
        try:
            is_list = scanner.peek() == "["
            values = (scanner.value() for _ in (scanner.entries("]") if is_list else iter(scanner.peek, "")))
            opening = list(islice(values, 2))
            yield from _unwrapped(opening[0]) if len(opening) == 1 else chain(opening, values)
            if scanner.peek():
                raise scanner.fault("there is more after its list")
        except (TreestillError, UnicodeError):
            raise
        except (RecursionError, ValueError):
            raise scanner.fault("a value is nested too deeply or has too many digits") from None


class _Scanner:
    """Gives Python's decoder each value that fits in a block, and takes larger lists and objects apart."""

    def __init__(self, file: TextIO, request: Request) -> None:
        self._file, self._request = file, request
        self._text, self._at, self._lines_before, self._has_more = "", 0, 0, True

    def peek(self) -> str:
        """Move to the next character that is not blank, and return it. There is none at the end."""
        while not (found := _FILLED.search(self._text, self._at)) or len(self._text) - found.start() < _BLOCK:
            self._at = found.start() if found else len(self._text)
            if not self._read(_BLOCK):
                return found[0] if found else ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        first = self.peek()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                if first == "[":
                    return [self.value() for _ in self.entries("]")]
                if first == "{":
                    return _record([(self._key(), self.value()) for _ in self.entries("}")])
                if first != '"' or "\n" in self._text[self._at :] or not self._read(len(self._text)):
                    raise self.fault(error.msg.removesuffix(" at")) from None

    def entries(self, end: str) -> Iterator[None]:
        """Stop at each entry of a list or an object, for the caller to read. A short one may be one row's cells."""
        self._at += 1
        limits, count = self._request.limits, 0
        while self.peek() != end:
            if (count := count + 1) > limits.table_columns:
                self._request.check_shape(rows=count)
            yield
            if self.peek() != end:
                self._expect(",")
        self._at += 1

    def fault(self, cause: str) -> DataError:
        line = self._lines_before + self._text[: self._at + 1].rstrip().count("\n") + 1
        return DataError(f"The table is not valid JSON on line {line}: {cause}. {RECORDS_CURE}")

    def _key(self) -> Any:
        if self.peek() != '"':
            raise self.fault("Expecting a name in double quotes")
        key = self.value()
        self._expect(":")
        return key

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.fault(f"Expecting '{mark}'")
        self._at += 1

    def _read(self, size: int) -> bool:
        if more := self._has_more and self._file.read(size):
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        self._has_more = bool(more)
        return self._has_more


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


_DECODER = json.JSONDecoder(object_pairs_hook=_record)
