"""A model's own table of reason codes."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import rfc8785
from pydantic import ConfigDict, Field, ValidationError, model_validator

from treestill._base.arrays import Value
from treestill._base.errors import ConfigError
from treestill._base.sent_document import SentDocument
from treestill._base.wording import listed, quoted
from treestill._tables.names import suggestion
from treestill._tree.document import Label
from treestill._tree.encoding import level_of

Wording = Annotated[str, Field(min_length=1, max_length=1000)]


class Code(SentDocument):
    """Other texts replace `text` when the strongest column is above or below the background's median, or missing."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    code: str = Field(min_length=1, max_length=100, examples=["R07"])
    columns: list[str] = Field(min_length=1, max_length=2000, description="Columns, or groups.", examples=[["income"]])
    text: Wording = Field(examples=["Income is insufficient for the amount requested"])
    text_high: Wording | None = None
    text_low: Wording | None = None
    text_missing: Wording | None = None
    disclose: bool = Field(
        default=True, description="If false it is never listed, and sets `needs_review` in its place."
    )

    def text_for(self, value: Value, median: float | None) -> str:
        if value is None:
            return self.text_missing or self.text
        if median is None or isinstance(value, str) or value == median:
            return self.text
        return (self.text_high if value > median else self.text_low) or self.text


class ReasonTable(SentDocument):
    """Maps columns to codes. A feature that it leaves out is its own code."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    codes: list[Code] = Field(max_length=2000)
    worded_for: Label | None = Field(
        default=None,
        description="The class, or direction (`higher`, `lower`), that the texts argue for. By default, the class "
        "that the black box gives least often, or `higher`. Other rows get the plain fact.",
    )

    @classmethod
    def parse(cls, document: Any) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "the top"
            raise ConfigError(
                f"The reason codes, at {place:.100}: {fault['msg'].removeprefix('Value error, ')}"
            ) from None

    def __hash__(self) -> int:
        return hash(self.sha256)

    @cached_property
    def document(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    @cached_property
    def sha256(self) -> str:
        """Of `document`, as RFC 8785 canonical JSON."""
        return hashlib.sha256(rfc8785.dumps(self.document)).hexdigest()

    def require_columns(self, known: Collection[str]) -> None:
        for name in self._by_column:
            if name not in known:
                cure = f"{suggestion(name, known)} The features are {listed(known, 50)}."
                raise ConfigError(f"The reason codes name {quoted(name)}, which is not a feature.{cure}")

    def require_subject(self, known: Collection[Label]) -> None:
        if self.worded_for is not None and str(level_of(self.worded_for)) not in map(str, known):
            raise ConfigError(
                f"The reason codes are worded_for {quoted(self.worded_for)}. Choose one of {listed(known)}."
            )

    def code_of(self, feature: str, columns: Sequence[str], row: Mapping[str, Any]) -> Code | None:
        """One hidden column hides its group. A group that is split between codes has none, unless one level is on."""
        found = {name: self._by_column[name] for name in (feature, *columns) if name in self._by_column}
        if hidden := [code for code in found.values() if not code.disclose]:
            return hidden[0]
        if feature in found:
            return found[feature]
        is_one_code = len({code.code for code in found.values()}) == 1
        if all(row[column] in (0, 1) for column in columns) and not (is_one_code and len(found) == len(columns)):
            on = [column for column in columns if row[column] == 1]
            return found.get(on[0]) if len(on) == 1 else None
        return next(iter(found.values())) if is_one_code else None

    @cached_property
    def hidden(self) -> list[str]:
        """The columns and groups that may not be disclosed."""
        return [name for name, code in self._by_column.items() if not code.disclose]

    @cached_property
    def _by_column(self) -> dict[str, Code]:
        return {column: code for code in self.codes for column in code.columns}

    @model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        names = {
            "code": [code.code for code in self.codes],
            "column": [name for code in self.codes for name in code.columns],
        }
        for kind, given in names.items():
            if repeated := [name for name, count in Counter(given).items() if count > 1]:
                raise ValueError(f"The {kind} {quoted(repeated[0])} is there twice. List it once.")
        return self
