"""Reason codes: a model's own table of them, and the four that an explanation lists."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, Self

import rfc8785
from pydantic import ConfigDict, Field, ValidationError, model_validator

from treestill._base.errors import ConfigError
from treestill._base.sent_document import SentDocument
from treestill._base.wording import listed, quoted
from treestill._explain.format_1 import MOST_REASONS
from treestill._explain.reasons import NEGLIGIBLE, NEGLIGIBLE_SHARE
from treestill._explain.sentences import SURE_ERRORS, Force, fact
from treestill._explain.shapes import Effect, ReasonCode
from treestill._inputs.tables.names import suggestion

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

    def text_for(self, entry: Effect) -> str:
        value, median = entry["value"], entry.get("median")
        if value is None:
            return self.text_missing or self.text
        if median is None or isinstance(value, str) or value == median:
            return self.text
        return (self.text_high if value > median else self.text_low) or self.text


class ReasonTable(SentDocument):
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
        """One hidden column hides its group. A group that is split between codes has none, unless one level is on."""
        columns = entry.get("columns", [])
        found = {name: self._by_column[name] for name in (entry["feature"], *columns) if name in self._by_column}
        if hidden := [code for code in found.values() if not code.disclose]:
            return hidden[0]
        if entry["feature"] in found:
            return found[entry["feature"]]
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


class Candidate(NamedTuple):
    """A feature, or all of a code's features together. `entry` is the strongest of them."""

    force: Force
    entry: Effect
    code: Code | None = None

    @property
    def is_hidden(self) -> bool:
        return self.code is not None and not self.code.disclose


def summed_by_code(
    features: Sequence[Candidate], weigh: Callable[[Sequence[float], Sequence[float]], Force]
) -> list[Candidate]:
    members: dict[object, list[Candidate]] = {}
    for index, feature in enumerate(features):
        members.setdefault(index if feature.code is None else feature.code.code, []).append(feature)
    return [own[0] if len(own) == 1 else _summed(own, weigh) for own in members.values()]


def strongest_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Keep those that argue for the subject by more than rounding."""
    ranked = sorted(candidates, key=attrgetter("force.weight"), reverse=True)
    least = max(NEGLIGIBLE, NEGLIGIBLE_SHARE * ranked[0].force.weight, -NEGLIGIBLE_SHARE * ranked[-1].force.weight)
    return [candidate for candidate in ranked if candidate.force.weight > least]


def listed_codes(shown: Sequence[Candidate], is_trusted: bool) -> list[ReasonCode]:
    """`shown` are in order, and may be disclosed. A rank is certain if it is clear of both its neighbours, and of 0."""
    forces = [candidate.force for candidate in shown[: MOST_REASONS + 1]]
    gaps = [
        upper.weight - lower.weight > SURE_ERRORS * math.hypot(upper.doubt, lower.doubt)
        for upper, lower in pairwise(forces)
    ]
    is_clear = [True, *gaps, True]
    return [
        {
            "rank": rank + 1,
            "code": code.code if code else entry["feature"],
            "text": code.text_for(entry) if code else fact(entry),
            "columns": list(code.columns if code else entry.get("columns") or [entry["feature"]]),
            "effect": force.effect,
            "error": force.error,
            "direction": "raises" if force.effect > 0 else "lowers",
            "certain": is_trusted and all(is_clear[rank : rank + 2]) and force.weight > SURE_ERRORS * force.doubt,
        }
        for rank, (force, entry, code) in enumerate(shown[:MOST_REASONS])
    ]


def _summed(members: Sequence[Candidate], weigh: Callable[[Sequence[float], Sequence[float]], Force]) -> Candidate:
    effects = [sum(parts) for parts in zip(*(member.entry["effect"] for member in members), strict=True)]
    errors = [math.hypot(*parts) for parts in zip(*(member.entry["error"] for member in members), strict=True)]
    return max(members, key=attrgetter("force.weight"))._replace(force=weigh(effects, errors))
