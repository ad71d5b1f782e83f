"""Reason codes: a model's own table of them, and the four that an explanation lists."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from treestill._base.errors import ConfigError
from treestill._base.wording import listed, quoted
from treestill._explain.format_1 import MOST_REASONS
from treestill._explain.sentences import SURE_ERRORS, Force, fact, strongest_first
from treestill._explain.shapes import Effect, ReasonCode
from treestill._inputs.tables.names import suggestion

Wording = Annotated[str, Field(min_length=1, max_length=1000)]


class Code(BaseModel):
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

    def text_for(self, entry: Effect) -> str:
        value, median = entry["value"], entry.get("median")
        if value is None:
            return self.text_missing or self.text
        if median is None or isinstance(value, str) or value == median:
            return self.text
        return (self.text_high if value > median else self.text_low) or self.text


class ReasonTable(BaseModel):
    """Maps columns to codes. A feature that it leaves out is its own code."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    codes: list[Code] = Field(max_length=2000)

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

    def code_of(self, entry: Effect, row: Mapping[str, Any]) -> Code | None:
        """A group goes by its own name, or else by its column that is on. One hidden column hides it all."""
        columns = sorted(entry.get("columns", ()), key=lambda column: row[column] != 1)
        found = [self._by_column[name] for name in (entry["feature"], *columns) if name in self._by_column]
        return min(found, key=lambda code: code.disclose, default=None)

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


class _Sum(NamedTuple):
    code: Code | None
    entries: list[Effect]
    force: Force


def rank_codes(
    entries: Sequence[Effect],
    forces: Sequence[Force],
    codes: Sequence[Code | None],
    weigh: Callable[[Sequence[float], Sequence[float]], Force],
) -> tuple[list[ReasonCode], bool]:
    """Sum each code's features, and return the leading codes and whether a hidden one would have been among them."""
    members: dict[object, list[int]] = {}
    for index, code in enumerate(codes):
        members.setdefault(index if code is None else code.code, []).append(index)
    sums = []
    for indices in members.values():
        own = [entries[index] for index in sorted(indices, key=lambda index: -forces[index].weight)]
        sums.append(_Sum(codes[indices[0]], own, forces[indices[0]] if len(own) == 1 else weigh(*_summed(own))))
    ranked = [sums[index] for index in strongest_first([total.force for total in sums])]
    shown = [total for total in ranked if total.code is None or total.code.disclose]
    listed_codes = [_listed(shown, rank) for rank in range(min(len(shown), MOST_REASONS))]
    return listed_codes, shown[:MOST_REASONS] != ranked[:MOST_REASONS]


def _summed(entries: Sequence[Effect]) -> tuple[list[float], list[float]]:
    effects, errors = (
        zip(*(entry["effect"] for entry in entries), strict=True),
        zip(*(entry["error"] for entry in entries), strict=True),
    )
    return [sum(parts) for parts in effects], [math.hypot(*parts) for parts in errors]


def _listed(shown: Sequence[_Sum], rank: int) -> ReasonCode:
    code, entries, force = shown[rank]
    rivals = [other.force for other in shown[max(rank - 1, 0) : rank + 2] if other is not shown[rank]]
    is_clear = all(
        abs(force.weight - rival.weight) > SURE_ERRORS * math.hypot(force.doubt, rival.doubt) for rival in rivals
    )
    return {
        "rank": rank + 1,
        "code": entries[0]["feature"] if code is None else code.code,
        "text": fact(entries[0]) if code is None else code.text_for(entries[0]),
        "columns": list(entries[0].get("columns") or [entries[0]["feature"]] if code is None else code.columns),
        "effect": force.effect,
        "error": force.error,
        "direction": "raises" if force.effect > 0 else "lowers",
        "certain": is_clear and force.weight > SURE_ERRORS * force.doubt,
    }
