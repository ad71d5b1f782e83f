"""A table whose header is known and whose cells have no types yet. Every format is opened as one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from treestill._base.config import Config
from treestill._base.errors import DataError, LimitError
from treestill._base.limits import Limits, size_in_words
from treestill._base.wording import quoted, telling
from treestill._tables.names import loose_name

# An Arrow array where a column has one type, or a NumPy array of objects where each cell has its own.
Cells = Any


@dataclass(frozen=True)
class Request:
    """What the reader knows before it opens a table."""

    expected: Collection[str]  # Names that the header may hold.
    config: Config
    limits: Limits
    in_chunks: bool = False  # It will be read by `chunks`, and a broken row is to be reported and passed over.
    levels: Collection[str] = ()  # Those of the model's columns, which no summary row is labelled with.

    @cached_property
    def expected_keys(self) -> frozenset[str]:
        return frozenset(map(loose_name, self.expected))

    @property
    def _fewer_rows(self) -> str:
        """A sample will do to distil from, but a batch needs every row."""
        return "Split it into several files" if self.in_chunks else "Send a random sample of its rows"

    def check_shape(self, rows: int = 0, columns: int = 0) -> None:
        if rows > self.limits.table_rows:
            raise LimitError(
                f"The table has more than the limit of {self.limits.table_rows:,} rows. "
                f"{self._fewer_rows}, or raise the limit table_rows."
            )
        if columns > self.limits.table_columns:
            raise LimitError(
                f"The table has {columns:,} columns, and the limit is {self.limits.table_columns:,}. "
                "Leave out those that the model does not use, or raise the limit table_columns."
            )

    def check_size(self, size: int, measured: str = "is") -> None:
        if size > self.limits.table_bytes:
            raise LimitError(
                f"The table {measured} {size_in_words(size)}, and the limit is {size_in_words(self.limits.table_bytes)}"
                f". {self._fewer_rows}, or raise the limit table_bytes."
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

    def value(self, name: str, index: int) -> Any:
        cell = self.cells[name][index]
        return cell.as_py() if hasattr(cell, "as_py") else cell

    def fault(self, name: str, index: int, complaint: str) -> DataError:
        return DataError(f"In {self.place(name, index)}: {telling(quoted(self.value(name, index)))} {complaint}.")


@dataclass(frozen=True)
class RawTable:
    names: list[str]
    load: Callable[[Sequence[str]], Body]
    # Yields some features and other columns in runs of rows, holding one run at a time. Only files have it.
    chunks: Callable[[Sequence[str], Sequence[str]], Iterator[Body]] | None = None
    index_names: Collection[str] = ()  # Row labels of a data frame: columns only if asked for by name.
    headerless: bool = False
    semicolons: bool = False  # As in the locales where 1.234 is a thousand and more.
    padded: bool = False  # Spaces follow each separator, and are not part of the cells.
    is_array: bool = False  # It cannot have a header.


def positional_names(width: int) -> list[str]:
    """Name columns that have no header, as scikit-learn does."""
    return [f"x{index}" for index in range(width)]
