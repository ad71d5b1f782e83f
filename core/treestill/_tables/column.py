"""What a model needs of a column, and a table once it has been read that way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from treestill._base.arrays import Columns, Mask, Value, take

ColumnType = Literal["float", "integer", "boolean", "text"]


class Column(BaseModel):
    """One column that the model consumes. It holds facts about the model, and never a cell of the table."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(description="The table's own name for it.")
    type: ColumnType
    range: tuple[float, float] | None = Field(default=None, description="The numbers that the input's type holds.")
    is_flag: bool = Field(default=False, description="A number column of 0 and 1, which may be spelled as booleans.")
    free_text: bool = Field(default=False, description="The model splits it into words.")
    identifiers: bool = Field(default=False, description="Its levels may name people, so they are never shown.")
    accepts_missing: bool = Field(default=True, description="False where the input's type has no missing value.")
    missing_text: str = Field(default="", description="What a text input is fed for a missing value.")
    known_levels: list[str] | None = Field(default=None, description="The levels of the model's own encoder.")
    accepts_unknown: bool = Field(default=True, description="False where that encoder refuses any other level.")
    coded: bool = Field(default=False, description="The model takes each level's position in `known_levels`.")

    @property
    def is_number(self) -> bool:
        return self.type in ("float", "integer")


@dataclass(frozen=True)
class Table:
    """The model's columns, the `group_by` and `target` columns, and what the reader had to assume."""

    columns: Columns
    extra: Columns
    warnings: list[str]
    row_numbers: Sequence[int]
    infinite: Mask | None = None  # The rows, if any, that held an infinite number. It is blanked: do not use them.

    def finite_rows(self) -> Columns:
        return self.columns if self.infinite is None else take(self.columns, ~self.infinite)


class FileRow(NamedTuple):
    """`values` are in the order of the model's columns. A row with a `fault` has none. A fault quotes no cell."""

    number: int
    id: str | None
    values: Sequence[Value] = ()
    scores: Sequence[Any] | None = None  # Numbers, or one label.
    fault: str | None = None
