"""A table whose header is known and whose cells have no types yet. Every format is opened as one."""

from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from treestill._base.config import Config
from treestill._base.errors import DataError, LimitError
from treestill._base.limits import Limits, size_in_words
from treestill._base.wording import quoted, telling
from treestill._tables.names import loose_name

# An Arrow array where a column has one type, or a NumPy array of objects where each cell has its own.
Cells = Any

# Tables unpack to a few dozen times their size, or to a few hundred bytes a cell. Far more than both is a fault.
_MOST_GROWTH, _BYTES_PER_CELL, _BYTES_ANYWAY = 200, 256, 2**24


@dataclass(frozen=True)
class Request:
    """What the reader knows before it opens a table."""

    expected: Collection[str]  # Names that the header may hold.
    config: Config
    limits: Limits
    is_batch: bool = False  # Each row may be someone's decision, so none is skipped as a note or a total.
    levels: Collection[str] = ()  # Those of the model's columns, which no summary row is labelled with.

    @cached_property
    def expected_keys(self) -> frozenset[str]:
        return frozenset(map(loose_name, self.expected))

    @property
    def _fewer_rows(self) -> str:
        """A sample will do to distil from, but a batch needs every row."""
        return "Split it into several files" if self.is_batch else "Send a random sample of its rows"

    def check_shape(self, rows: int = 0, columns: int = 0) -> None:
        if rows > self.limits.table_rows:
            cause = f"The table has more than the limit of {self.limits.table_rows:,} rows."
            raise LimitError(f"{cause} {self._fewer_rows}", limit="table_rows")
        if columns > self.limits.table_columns:
            cause = f"The table has {columns:,} columns, and the limit is {self.limits.table_columns:,}."
            raise LimitError(f"{cause} Leave out those that the model does not use", limit="table_columns")

    def check_size(self, size: int, measured: str = "is") -> None:
        if size > (most := self.limits.table_bytes):
            cause = f"The table {measured} {size_in_words(size)}, and the limit is {size_in_words(most)}."
            raise LimitError(f"{cause} {self._fewer_rows}", limit="table_bytes")

    def check_unpacked(self, size: int, packed: int, cells: int = 0) -> None:
        self.check_size(size, "unpacks to at least")
        if size > _BYTES_ANYWAY + _MOST_GROWTH * packed + _BYTES_PER_CELL * cells:
            raise LimitError(
                f"The file is {size_in_words(packed)} and unpacks to at least {size_in_words(size)}, far more than a "
                "table does. Look for a very long cell that is repeated, or send it as plain CSV."
            )


@dataclass(frozen=True)
class Body:
    """The cells of some columns, and the number by which a person finds each row."""

    cells: dict[str, Cells]
    row_numbers: Sequence[int]
    warnings: list[str] = field(default_factory=list)
    broken: dict[int, str] = field(default_factory=dict)  # Rows that have no cells here, and why, by number.

    def place(self, name: str, index: int) -> str:
        return f"row {self.row_numbers[index]}, column {quoted(name)}"

    def shown(self, name: str, index: int, otherwise: str = "the value") -> str:
        cell = self.cells[name][index]
        return telling(quoted(cell.as_py() if hasattr(cell, "as_py") else cell), otherwise)

    def naming(self, name: str, index: int) -> str:
        """Begin a sentence about a cell."""
        return f"In {self.place(name, index)}: {self.shown(name, index)}"


@dataclass(frozen=True)
class RawTable:
    names: list[str]
    # Yields some features and other columns in runs of rows, holding one run at a time. The last has the warnings.
    chunks: Callable[[Sequence[str], Sequence[str]], Iterator[Body]]
    index_names: Collection[str] = ()  # Row labels of a data frame: columns only if asked for by name.
    headerless: bool = False
    semicolons: bool = False  # As in the locales where 1.234 is a thousand and more.
    padded: bool = False  # Spaces follow each separator, and are not part of the cells.
    is_array: bool = False  # It cannot have a header.

    def load(self, wanted: Sequence[str]) -> Body:
        """Return whole columns, and refuse the first broken row."""
        bodies = []
        for body in self.chunks(wanted, ()):
            if body.broken:
                raise DataError(f"Row {min(body.broken)}: {body.broken[min(body.broken)]}")
            bodies.append(body)
        if not any(len(body.row_numbers) for body in bodies):
            raise DataError("The table has no rows below its header.")
        cells = {name: _joined([body.cells[name] for body in bodies]) for name in wanted}
        numbers = np.concatenate([np.asarray(body.row_numbers, dtype=np.int64) for body in bodies])
        return Body(cells, array("q", numbers.tobytes()), bodies[-1].warnings)


def _joined(pieces: Sequence[Cells]) -> Cells:
    if len(pieces) == 1:
        return pieces[0]
    if not isinstance(pieces[0], np.ndarray) and len({piece.type for piece in pieces}) == 1:
        return pa.chunked_array(pieces)
    return np.fromiter((cell for piece in pieces for cell in piece.tolist()), object)


def positional_names(width: int) -> list[str]:
    """Name columns that have no header, as scikit-learn does."""
    return [f"x{index}" for index in range(width)]
