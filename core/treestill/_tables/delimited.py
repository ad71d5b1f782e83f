"""Opens CSV and its relatives, whatever the separator. Arrow splits the blocks that hold nothing irregular."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from treestill._base.errors import LimitError
from treestill._tables.files import File, open_text
from treestill._tables.grid import ROWS_SEARCHED, Grid, Layout, Rows, Unsplit, first_rows
from treestill._tables.grid_header import expected_names_in
from treestill._tables.grid_table import open_grid
from treestill._tables.raw import RawTable, Request

# A tie goes to the earlier one: commas are common inside the cells of the others.
_SEPARATORS = "\t;|,"
_DECLARATION = re.compile(r'\A"?sep=.?"?[^\S\r\n]*(?=[\r\n])', re.IGNORECASE)
_QUOTED = r'"(?:[^"\r\n]|"")*"'
_ESCAPED = r'"(?:[^"\\\r\n]|\\.)*"'  # As Spark and R write it, with a backslash before a quote.
_LINE_LENGTH_PER_COLUMN = 2000
_FIRST_BLOCK, _BLOCK = 2**12, 2**20


def open_delimited(file: File, request: Request) -> RawTable:
    with open_text(file, request.config.encoding) as text:
        lines = text.read(2**16).splitlines()[:ROWS_SEARCHED]
    is_spaced_by_r = bool(lines and re.fullmatch(f"{_QUOTED}(?: {_QUOTED})+", lines[0]))
    trials = [_Splitter(file, request, separator, strict=False) for separator in _SEPARATORS + " " * is_spaced_by_r]
    splitter = max(trials, key=_Splitter.score)
    sample = [row for _, row in first_rows(splitter.rows()) if len(row) > 1]
    padded = bool(sample) and all(
        cell.startswith(" ") or before.endswith(" ") or not cell for row in sample for before, cell in pairwise(row)
    )
    grid = Grid(
        rows=replace(splitter, padded=padded, strict=not padded).rows,
        pack=partial(pa.array, type=pa.string()),
        separated=True,
        starts_quoted=all(line.startswith('"') for line in lines if line),
    )
    return replace(open_grid(grid, request), semicolons=splitter.separator == ";", padded=padded)


@dataclass(frozen=True)
class _Splitter:
    file: File
    request: Request
    separator: str
    padded: bool = False
    strict: bool = True

    def score(self) -> tuple[int, int, bool, int]:
        """The right separator brings out the expected names, gives most rows one width, and cuts no quoted cell."""
        sample = [row for _, row in first_rows(self.rows())]
        widths = Counter(len(row) for row in sample if len(row) > 1)
        alike = max(widths.values(), default=0)
        if alike < min(2, len(sample)):
            alike = 0
        names = max((expected_names_in(row, self.request.expected_keys) for row in sample if len(row) > 1), default=0)
        quotes = sum(cell.count('"') for row in sample for cell in row)
        return (names if names > 1 else 0), alike, not alike and self.separator == ",", -quotes

    def rows(self, layout: Layout | None = None) -> Rows:
        """A quote that is not closed takes in the lines below it. Those are read again, as the rows that they are."""
        ahead: deque[str] = deque()
        taken: list[str] = []

        def feed() -> Iterator[str]:
            while True:
                while not ahead:
                    if (more := next(blocks, None)) is None:
                        return
                    ahead.extend(io.StringIO(more[0], newline=""))
                taken.append(ahead.popleft())
                yield self._with_doubled_quotes(taken[0]) if len(taken) == 1 and '\\"' in taken[0] else taken[-1]

        split = partial(csv.reader, delimiter=self.separator, skipinitialspace=self.padded, strict=self.strict)
        with open_text(self.file, self.request.config.encoding) as text:
            blocks, reader, count, widths = self._blocks(text), split(feed()), 0, set[int]()
            for block, is_last in blocks:
                # The rows at either edge may be notes or totals, which are told a row at a time.
                is_inner = layout and not is_last and count > layout.start + ROWS_SEARCHED
                if layout and is_inner and (run := self._regular_run(block, layout)):
                    count += len(run)
                    yield run
                    continue
                ahead.extend(io.StringIO(block, newline=""))
                while ahead:
                    try:
                        row = next(reader)
                        if taken[1:] and layout and count >= layout.start and len(row) not in {layout.width, *widths}:
                            raise csv.Error
                        widths.add(len(row))
                    except csv.Error:
                        row, reader = Unsplit(taken[:1]), split(feed())
                        ahead.extendleft(reversed(taken[1:]))
                    taken.clear()
                    count += 1
                    yield row

    def _blocks(self, text: TextIO) -> Iterator[tuple[str, bool]]:
        """Yield whole lines, and whether they are the last. The last block is long enough to hold any footer."""
        longest = max(self.request.limits.table_columns * _LINE_LENGTH_PER_COLUMN, 2**20)
        size, lines, kept = _FIRST_BLOCK, 0, ""
        while block := text.read(size):
            lines += block.count("\n")
            if len(rest := text.readline(longest)) == longest:
                raise LimitError(
                    f"Line {lines + 1} is longer than {longest:,} characters, too long for a table within the limit of "
                    f"{self.request.limits.table_columns:,} columns. Check that the file has one row to a line."
                )
            block = kept + block + rest if size > _FIRST_BLOCK else _DECLARATION.sub("", block + rest)
            head = block.rsplit("\n", ROWS_SEARCHED)[0]
            cut = len(head) + 1 if len(block) < 4 * _BLOCK and head != block else len(block)
            size, lines, kept = min(2 * size, _BLOCK), lines + 1, block[cut:]
            yield block[:cut], not kept
        yield kept, True

    def _line(self, quoted: str) -> str:
        cell = f'(?:{quoted}|[^"{self.separator}\r\n\ufeff]*)'
        return f"^{cell}(?:[{self.separator}]{cell})*\r?$"

    def _with_doubled_quotes(self, line: str) -> str:
        if re.match(self._line(_QUOTED), line) or not re.match(self._line(_ESCAPED), line):
            return line
        return re.sub(_ESCAPED, lambda cell: '""'.join(_unescaped(cell[0])), line)

    def _regular_run(self, block: str, layout: Layout) -> Any:
        """Return the wanted columns, if each line is a well-formed row of the right width: no blank, no header."""
        names = [str(position) for position in range(layout.width)]
        try:
            lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
            if (
                self.padded
                or pc.max(pc.binary_length(lines)).as_py() > csv.field_size_limit()
                or not pc.all(pc.match_substring_regex(lines, self._line(_QUOTED))).as_py()
                or pc.any(pc.match_substring_regex(lines, rf'^[\pZ\pC"{self.separator}]*$')).as_py()
            ):
                return None
            content = block.encode()
            run = pa.csv.read_csv(
                pa.BufferReader(content),
                pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                pa.csv.ParseOptions(delimiter=self.separator),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), include_columns=[names[at] for at in layout.wanted]
                ),
            )
        except pa.ArrowInvalid:
            return None
        heads = {str(at): layout.header[at] for at in layout.wanted if at < len(layout.header)} if layout.header else {}
        is_head = (pc.any(pc.equal(run[name], head)).as_py() for name, head in heads.items())
        return None if heads and all(is_head) else run


def _unescaped(cell: str) -> list[str]:
    """Split a quoted cell at each quote that a backslash escapes."""
    return [piece.replace("\n", "\\") for piece in cell.replace("\\\\", "\n").split('\\"')]
