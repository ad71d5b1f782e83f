"""The form for one row: what stands in its fields, the questions that they raise, and the instance."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from treestill._render import value_words
from treestill._tables import Doubt, far_doubt, named_cells, read_typed
from treestill._tree import Feature, clean_row
from treestill_service._platform.http.json_bodies import parse_json
from treestill_service._platform.problems import Problem
from treestill_service._versions.catalogue import ServedVersion

_MOST_CHOICES = 200


class Entry(NamedTuple):
    """Empty `text` is a missing value. One that `is_sure` was confirmed, or was not typed, and is not asked about."""

    text: str
    is_sure: bool = False


def entries_of(served: ServedVersion, instance: Any) -> list[Entry]:
    row = clean_row(served.tree.features, served.reader.read([instance]).rows[0])
    return [_entry_of(value) for value in row.values()]


def pasted_entries(served: ServedVersion, pasted: str) -> tuple[list[Entry], list[str]]:
    """Also return the keys that were left out. JSON's numbers are sure, but its text is as good as typed."""
    cells, others = named_cells(served.tree.feature_names, parse_json(pasted.encode(), "The pasted row"))
    entries = []
    for feature, cell in zip(served.tree.features, cells, strict=True):
        text = cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell, ensure_ascii=False)
        if "levels" in feature and isinstance(cell, float) and text not in feature["levels"]:
            text = value_words(cell)
        is_number = isinstance(cell, int | float) and "levels" not in feature
        entries.append(Entry(text, is_number or bool(feature.get("opaque"))))
    return entries, others


def posted_entries(served: ServedVersion, posted: Mapping[str, str]) -> list[Entry]:
    return [_posted(feature, key_of(index), posted) for index, feature in enumerate(served.tree.features)]


def as_posted(served: ServedVersion, instance: Any) -> str:
    """Return the fields that spell an instance, as a browser would send them."""
    fields = {}
    for index, (feature, entry) in enumerate(zip(served.tree.features, entries_of(served, instance), strict=True)):
        fields[key_of(index)] = packed(entry.text) if is_a_choice(feature) else entry.text
        fields[f"sure-{key_of(index)}"] = packed(entry.text)
    return urlencode(fields)


def key_of(index: int) -> str:
    """Fields go by position, since a feature's name may be any text."""
    return f"feature-{index}"


def is_a_choice(feature: Feature) -> bool:
    return 0 < len(feature.get("levels", ())) <= _MOST_CHOICES and not feature.get("opaque")


def packed(text: str) -> str:
    """Spell a text for a control that nobody types in. It is JSON, which no browser respells."""
    return json.dumps(text) if text else ""


def on_one_line(text: str) -> str:
    """A text box would drop line ends, and so join words."""
    return " ".join(text.splitlines())


def _posted(feature: Feature, key: str, posted: Mapping[str, str]) -> Entry:
    """An answer or a confirmation holds only while the field still shows the text that it was about."""
    if key not in posted:
        raise Problem(422, "invalid_request", f"The form has no field for '{feature['name']}'. Load it again.")
    text = _unpacked(posted[key]) if is_a_choice(feature) else posted[key]
    for about, meaning in ((f"asked-{key}", f"answer-{key}"), (f"sure-{key}", f"sure-{key}")):
        if about in posted and meaning in posted:
            earlier = _unpacked(posted[about])
            if text in (earlier, on_one_line(earlier)):
                return Entry(_unpacked(posted[meaning]), is_sure=True)
    return Entry(text)


def _unpacked(value: str) -> str:
    return str(parse_json(value.encode(), "A choice")) if value else ""


def _typical(feature: Feature) -> Any:
    """A float32 table's 185.7 is stored as 185.6999969482422, which nobody would type."""
    value = feature.get("typical")
    if isinstance(value, float) and not value.is_integer() and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def _entry_of(value: Any) -> Entry:
    return Entry("" if value is None else value if isinstance(value, str) else value_words(value), is_sure=True)


@dataclass(frozen=True, kw_only=True)
class Field:
    """A text box, or a list of `choices`. Those, and the `answers` to its `question`, give words by value."""

    key: str
    label: str
    text: str
    packed: str
    is_sure: bool
    feature: Feature
    choices: dict[str, str] | None
    question: str | None
    answers: dict[str, str]


@dataclass(frozen=True)
class RowForm:
    """`instance` is what a program would have sent. It is None while any field has a question."""

    fields: list[Field]
    instance: dict[str, Any] | None


def row_form(served: ServedVersion, entries: Sequence[Entry] = (), *, to_store: bool = True) -> RowForm:
    """Without `entries`, the fields start at typical values."""
    entries = entries or [_entry_of(_typical(feature)) for feature in served.tree.features]
    columns = {column.name: column for column in served.signature.columns}
    fields, instance = [], {}
    for index, (feature, entry) in enumerate(zip(served.tree.features, entries, strict=True)):
        is_sure = entry.is_sure or entry.text in feature.get("levels", ())
        value = read_typed(columns[feature["name"]], feature, entry.text, is_sure=is_sure)
        if to_store and not is_sure and not isinstance(value, Doubt):
            value = far_doubt(feature, entry.text, value) or value
        fields.append(_field(key_of(index), feature, entry, value if isinstance(value, Doubt) else None))
        instance[feature["name"]] = _as_typed(value)
    return RowForm(fields, None if any(field.question for field in fields) else instance)


def _field(key: str, feature: Feature, entry: Entry, doubt: Doubt | None) -> Field:
    choices, own = None, {entry.text: f"{entry.text}, as it stands", "": "Missing"}
    if is_a_choice(feature):
        choices = {packed(level): level for level in feature["levels"]} | {"": "(missing)"}
        choices.setdefault(packed(entry.text), f"{entry.text} (unseen)")
    return Field(
        key=key,
        label=feature["name"],
        text=on_one_line(entry.text),
        packed=packed(entry.text),
        is_sure=entry.is_sure and doubt is None,
        feature=feature,
        choices=choices,
        question=doubt.words if doubt else None,
        answers={packed(text): own.get(text, text) for text in (doubt.meanings if doubt else ())},
    )


def _as_typed(value: Any) -> Any:
    """The reader makes every number a float, but whoever typed 37 should find 37 in the record."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
