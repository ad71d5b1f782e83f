"""The form's prediction id. Another row under an id that is in use may be a what-if, so the form asks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from treestill._base import TreestillError
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._store.database import Database
from treestill_service._store.explanations import last_bodies


@dataclass(frozen=True)
class DecisionId:
    """`earlier` is the explanation that the `question` is about, if it is about one."""

    text: str = ""
    question: str | None = None
    earlier: str | None = None
    supersedes: str | None = None


def decision_id(database: Database, served: ServedVersion, instance: Any, posted: Mapping[str, str]) -> DecisionId:
    """`instance` is None while the row cannot be read."""
    text = posted.get("prediction_id", "").strip()
    if len(text) > 256 or "\x00" in text:
        return DecisionId(text, "A prediction id has at most 256 characters, and no NUL.")
    if not text or instance is None:
        return DecisionId(text)
    with database.read() as connection:
        body = last_bodies(connection, served.stored.model, [text]).get(text)
    if body is None or _is_same_row(served, (earlier := orjson.loads(body))["instance"], instance):
        return DecisionId(text)
    if posted.get("reuse") == f"replace {earlier['id']}":
        return DecisionId(text, supersedes=earlier["id"])
    if posted.get("reuse") == f"beside {earlier['id']}":
        return DecisionId(text)
    return DecisionId(text, "This id already has a decision, on other values. What is this row?", earlier["id"])


def _is_same_row(served: ServedVersion, earlier: Any, instance: Any) -> bool:
    try:
        return served.reader.read([earlier]).rows == served.reader.read([instance]).rows
    except TreestillError:  # It was for a version with other features.
        return False
