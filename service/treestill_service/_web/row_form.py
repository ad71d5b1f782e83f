"""The form for one row: its fields, and the instance that they spell."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from treestill._base import counted
from treestill._render import rounded, value_words
from treestill._tree import Feature, clean_row
from treestill_service._base.problems import Problem
from treestill_service._http.routing import parse_json
from treestill_service._serving.catalogue import ServedVersion

_MOST_CHOICES = 200


@dataclass(frozen=True, kw_only=True)
class Field:
    """A text box, or a list of `choices` by value. Those values are JSON, which no browser respells."""

    key: str
    label: str
    text: str
    hint: str
    choices: dict[str, str] | None = None


def typical_entries(served: ServedVersion) -> dict[str, str]:
    return _entries(served, {feature["name"]: _typical(feature) for feature in served.tree.features})


def entries_of(served: ServedVersion, instance: Any) -> dict[str, str]:
    return _entries(served, clean_row(served.tree.features, served.reader.read([instance]).rows[0]))


def row_fields(served: ServedVersion, entries: Mapping[str, str]) -> list[Field]:
    fields = []
    for key, feature in _keyed(served):
        text, choices = entries.get(key, ""), None
        if _is_a_choice(feature):
            choices = {json.dumps(level): level for level in feature["levels"]} | {"": "(missing)"}
            choices.setdefault(text, f"{text} (unseen)")
        fields.append(Field(key=key, label=feature["name"], text=text, hint=_hint(feature), choices=choices))
    return fields


def instance_of(served: ServedVersion, entries: Mapping[str, str]) -> Any:
    """Return what a program would have sent: the pasted row if there is one, or else the fields, typed."""
    if pasted := entries.get("row", "").strip():
        return parse_json(pasted.encode(), "The pasted row")
    cells = {}
    for key, feature in _keyed(served):
        if key not in entries:
            raise Problem(422, "invalid_request", f"The form has no field for '{feature['name']}'. Load it again.")
        text = entries[key]
        cells[feature["name"]] = (
            parse_json(text.encode(), "A choice") if text and _is_a_choice(feature) else text or None
        )
    row = served.reader.read([cells]).rows[0]
    return {name: _as_typed(value) for name, value in row.items()}


def _typical(feature: Feature) -> Any:
    """A float32 table's 185.7 is stored as 185.6999969482422, which nobody would type."""
    value = feature.get("typical")
    if isinstance(value, float) and not value.is_integer() and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def _entries(served: ServedVersion, row: Mapping[str, Any]) -> dict[str, str]:
    def spell(feature: Feature, value: Any) -> str:
        if value is None:
            return ""
        if _is_a_choice(feature):
            return json.dumps(value)
        return value if isinstance(value, str) else value_words(value)

    return {key: spell(feature, row[feature["name"]]) for key, feature in _keyed(served)}


def _keyed(served: ServedVersion) -> list[tuple[str, Feature]]:
    """Fields go by position, since a feature's name may be any text."""
    return [(f"feature-{index}", feature) for index, feature in enumerate(served.tree.features)]


def _is_a_choice(feature: Feature) -> bool:
    return 0 < len(feature.get("levels", ())) <= _MOST_CHOICES and not feature.get("opaque")


def _as_typed(value: Any) -> Any:
    """The reader makes every number a float, but whoever typed 37 should find 37 in the record."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _hint(feature: Feature) -> str:
    if feature.get("opaque"):
        return "Free text, which the tree does not follow"
    if "range" in feature:
        return "Seen from {} to {}".format(*(rounded(end, 6) for end in feature["range"]))
    return counted(len(feature["levels"]), "known level") if "levels" in feature else ""
