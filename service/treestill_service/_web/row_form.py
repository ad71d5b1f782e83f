"""The form for one row: its fields, the questions that they raise, and the instance that they spell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from treestill._base import counted
from treestill._inputs import Doubt, read_typed
from treestill._render import rounded
from treestill._tree import Feature
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._web.row_entries import Entry, is_a_choice, key_of, on_one_line, packed


@dataclass(frozen=True, kw_only=True)
class Field:
    """A text box, or a list of `choices`. Those, and the `answers` to its `question`, give words by value."""

    key: str
    label: str
    text: str
    packed: str
    is_sure: bool
    hint: str
    choices: dict[str, str] | None
    question: str | None
    answers: dict[str, str]


@dataclass(frozen=True)
class RowForm:
    """`instance` is what a program would have sent. It is None while any field has a question."""

    fields: list[Field]
    instance: dict[str, Any] | None


def row_form(served: ServedVersion, entries: Sequence[Entry]) -> RowForm:
    columns = {column.name: column for column in served.signature.columns}
    fields, instance = [], {}
    for index, (feature, entry) in enumerate(zip(served.tree.features, entries, strict=True)):
        is_sure = entry.is_sure or entry.text in feature.get("levels", ())
        value = read_typed(columns[feature["name"]], feature, entry.text, is_sure=is_sure)
        fields.append(_field(key_of(index), feature, entry, value if isinstance(value, Doubt) else None))
        instance[feature["name"]] = _as_typed(value)
    return RowForm(fields, None if any(field.question for field in fields) else instance)


def _field(key: str, feature: Feature, entry: Entry, doubt: Doubt | None) -> Field:
    choices = None
    if is_a_choice(feature):
        choices = {packed(level): level for level in feature["levels"]} | {"": "(missing)"}
        choices.setdefault(packed(entry.text), f"{entry.text} (unseen)")
    return Field(
        key=key,
        label=feature["name"],
        text=on_one_line(entry.text),
        packed=packed(entry.text),
        is_sure=entry.is_sure and doubt is None,
        hint=_hint(feature),
        choices=choices,
        question=doubt.words if doubt else None,
        answers={packed(text): _answer_words(text, entry) for text in (doubt.meanings if doubt else ())},
    )


def _answer_words(meaning: str, entry: Entry) -> str:
    return "Missing" if not meaning else f"{meaning}, as it stands" if meaning == entry.text else meaning


def _as_typed(value: Any) -> Any:
    """The reader makes every number a float, but whoever typed 37 should find 37 in the record."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _hint(feature: Feature) -> str:
    if feature.get("opaque"):
        return "Free text, which the tree does not follow"
    if "range" in feature:
        return "Seen from {} to {}".format(*(rounded(end, 6) for end in feature["range"]))
    return counted(len(feature["levels"]), "known level") if "levels" in feature else ""
