"""What is known about a black box: the columns it takes and the meaning of its answers."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field

from treestill._base.arrays import Columns, Floats
from treestill._base.config import Reading
from treestill._base.wording import listed
from treestill._blackbox.heads import Heads, Unreadable
from treestill._tables.column import Column
from treestill._tree.document import TaskKind

ColumnOrder = Literal["names", "config", "graph", "earlier_version", "guess"]
_OLD_GUESS = "The model does not name its columns, so they were taken in the table's order"


class Conversion(BaseModel):
    """What a file from `convert` says of itself."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_max_length=500)

    library: str
    original_sha256: str | None = Field(description="Null if the original was an object.")
    rows_compared: int
    largest_gap: float
    notes: list[str] = Field(max_length=5)


class Signature(BaseModel):
    """How a table feeds the model, and how its outputs are read. Stored with each version."""

    model_config = ConfigDict(frozen=True)

    columns: list[Column]
    task: TaskKind
    classes: list[str] | list[int] | None
    output_names: list[str] = Field(description="One name for each column of a prediction.")
    inputs: dict[str, list[str]] = Field(description="The columns that feed each ONNX input.")
    outputs: list[str] = Field(description="The ONNX outputs that are explained.")
    reading: Reading
    ignored_columns: list[str] = Field(description="Columns of the table that the model never sees.")
    model_classes: list[str] | list[int] | None = Field(default=None, description="The model's own, in its order.")
    checked_outputs: list[str] = Field(default=[], description="Scores that must be finite for a label to count.")
    row_by_row: bool = Field(default=False, description="The model gives right answers only to one row at a time.")
    unused_inputs: dict[str, list[str]] = Field(
        default={}, description="Inputs that cannot reach the explained outputs, and any columns that are theirs."
    )
    full_row: list[str] = Field(default=[], description="With unused inputs: every input's columns, in their order.")
    score_columns: list[str] = Field(default=[], description="Where a table holds the answers of a model with no file.")
    column_order: ColumnOrder | None = Field(default=None, description="What shows that `inputs` is right.")
    doubtful_codes: list[str] = Field(
        default=[], description="Columns that may be numbered otherwise than in training."
    )
    code_columns: list[str] = Field(default=[], description="Number columns that are only tested for equality.")
    conversion: Conversion | None = None

    @classmethod
    def of_version(cls, stored: Mapping[str, Any], warnings: Sequence[str]) -> Self:
        """Releases before 0.3 stored no `column_order`, and told of a guess only in a warning."""
        signature = cls.model_validate(stored)
        if signature.column_order is not None:
            return signature
        is_guess = len(signature.columns) > 1 and any(warning.startswith(_OLD_GUESS) for warning in warnings)
        return signature.model_copy(update={"column_order": "guess" if is_guess else "config"})

    @property
    def unconfirmed(self) -> str | None:
        """What was only guessed about how the model is fed, and the cure. The tree may be of another function."""
        if self.column_order == "guess":
            return (
                "nothing confirms the order of the model's columns: list them in the order of training under the "
                "config key 'inputs', and distil again"
            )
        if self.doubtful_codes:
            return (
                f"nothing confirms the codes of {listed(self.doubtful_codes)}: list the levels in the order of "
                "training under the config key 'levels', and distil again"
            )
        return None

    @property
    def unused_columns(self) -> list[str]:
        """The columns that feed only unused inputs. Earlier releases took them for features, so callers name them."""
        names = dict.fromkeys(name for own, columns in self.unused_inputs.items() for name in columns or [own])
        features = {column.name for column in self.columns}
        return [name for name in names if name not in features]

    @property
    def has_plain_scores(self) -> bool:
        """Whether the score columns hold what a production score does: values, or probabilities in class order."""
        own, named = list(map(str, self.model_classes or ())), list(map(str, self.classes or ()))
        is_reordered = own != named and set(own) == set(named)
        return self.reading in ("values", "probabilities", "positive_probability") and not is_reordered


class BlackBox(Protocol):
    """A model that can be asked about rows. Leaving its `with` block closes it."""

    signature: Signature

    def predict(self, columns: Columns) -> Floats:
        """Return (rows, outputs): values, or probabilities in class order, one-hot for labels.

        A row is NaN where the model's answer is not finite, and where the signature says that the model cannot
        take it. Safe to call from several threads. Raises `ModelError`.
        """

    def heads(self) -> AbstractContextManager[Heads]:
        """Lend what its graph shows. Raises `Unreadable`."""
        raise Unreadable("It is not an ONNX file.")

    def close(self) -> None:
        """Release the model. Called from another thread, this ends a running `predict` with an error."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()
