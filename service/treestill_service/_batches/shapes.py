"""What a batch is asked, and what it tells of itself. The routes and the client share these shapes."""

import os
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from treestill._base import MOST_ATTRIBUTION_CALLS, ConfigError, SentDocument, counted, quoted
from treestill._tree import Label
from treestill_service._platform.shapes import Timestamp

BATCH = "batch"
READING_SHARE = 0.05
TableFormat = Literal["csv", "jsonl", "parquet"]

_ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]


class BatchOptions(SentDocument):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    id_column: _ColumnName | None = Field(
        default=None, description="Holds your own ids, which are kept as text. By default, a column `prediction_id`."
    )
    score_column: _ColumnName | Annotated[list[_ColumnName], Field(min_length=1)] | None = Field(
        default=None, description="Holds what production gave: for several classes or outputs, one column for each."
    )
    only: Label | None = Field(default=None, description="Explain only the rows that get this class.")
    reasons_for: Label | None = Field(
        default=None, description="The class, output or direction that is argued for. By default, `only`."
    )
    calls: int | None = Field(
        default=None, ge=0, le=MOST_ATTRIBUTION_CALLS, description="Black-box rows to spend on each row."
    )
    accept_columns: list[_ColumnName] | None = Field(
        default=None,
        exclude_if=lambda columns: columns is None,  # A job repeats its options, and a client refuses unknown ones.
        description="Columns that are meant to be far more missing, unseen or out of range than the reference's.",
    )
    encoding: str | None = Field(default=None, description="As in a config. By default, the version's.")
    decimal: Literal[".", ","] | None = Field(default=None, description="As in a config. By default, the version's.")
    sheet: str | None = Field(default=None, description="As in a config. By default, the version's.")

    @property
    def score_columns(self) -> list[str]:
        return [self.score_column] if isinstance(self.score_column, str) else self.score_column or []


class Rejection(BaseModel):
    """A row that was not explained. It quotes no value, so there is nothing in it to erase."""

    row: int = Field(description="As a spreadsheet numbers it. In Parquet and JSON, the first record is 1.")
    prediction_id: str | None
    detail: str = Field(examples=["The value of 'income' is not a number."])


class ColumnCounts(BaseModel):
    """The cells of one column that are unlike the reference rows', among all the rows that could be read."""

    column: str
    missing: int
    unseen: int = Field(description="Levels that the reference rows lack.")
    out_of_range: int = Field(description="Numbers beyond those of the reference rows.")
    misspelt: int = Field(description="Known levels in another case or with spaces, and spellings of missing.")

    def __str__(self) -> str:
        counts = (f"{count:,} {kind.replace('_', ' ')}" for kind, count in self if kind != "column" and count)
        return f"Column {quoted(self.column)}: {', '.join(counts)}."


class Tally(BaseModel):
    """Each row is `explained`, `skipped` or `rejected`. The other counts are among the explained."""

    explained: int = 0
    skipped: int = Field(default=0, description="Rows of another class than `only`.")
    rejected: int = 0
    unanswered: int = Field(default=0, description="There is no model file, and production gave no decision.")
    mismatched: int = Field(default=0, description="Production's score is not the model file's.")
    from_tree: int = Field(default=0, description="The reasons are the tree's, as the version has no proxy.")
    doubtful: int = Field(default=0, description="Those of `from_tree` where the tree disagrees with the model.")
    needs_review: int = Field(default=0, description="Each one's `review_causes` say why.")


class Batch(Tally):
    """How far a batch has come."""

    file_name: str
    options: BatchOptions
    rows: int | None = Field(default=None, description="Null until the file has been read.")
    read_at: Timestamp | None = Field(default=None, description="When the file had been read.")
    expected_end: Timestamp | None = Field(
        default=None, description="At its pace so far, waits included. Null before the first rows and after the last."
    )
    warnings: list[str] = Field(default=[], description="What had to be assumed about the file.")
    columns: list[ColumnCounts] = Field(default=[], description="The model's columns that have any such cells.")
    first_rejections: list[Rejection] = Field(default=[], description="Up to 20. The job's `rejections` has all.")

    @property
    def rows_left(self) -> int:
        return (self.rows or 0) - self.explained - self.skipped - self.rejected

    @property
    def progress(self) -> float:
        """Reading the file comes before this, and ending the job after."""
        return 1 - READING_SHARE - (1 - 2 * READING_SHARE) * self.rows_left / (self.rows or 1)

    @property
    def summary(self) -> str:
        skipped = "" if self.options.only is None else f", {self.skipped:,} not '{self.options.only}'"
        return f"{self.explained:,} of {counted(self.rows or 0, 'row')} explained{skipped}, {self.rejected:,} rejected."

    @property
    def cautions(self) -> list[str]:
        counts = {
            "Production's score is not the model file's": self.mismatched,
            "There is no decision, from the black box or from production,": self.unanswered,
            "The reasons are the tree's, not checked against the model and without reason codes,": self.from_tree,
            "The tree that gave the reasons disagrees with the model": self.doubtful,
            "The reasons need review before they are used": self.needs_review,
        }
        return [f"{what} in {counted(count, 'row')}." for what, count in counts.items() if count]


def format_of(path: str | os.PathLike[str]) -> str:
    """Return the format that a file's name asks for."""
    if (form := Path(path).suffix.lower().removeprefix(".")) not in get_args(TableFormat):
        raise ConfigError(f"The name of {os.fspath(path)} must end in .csv, .parquet or .jsonl, to say its format.")
    return form
