"""Stored explanations as a file, written one batch at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from treestill._render import write_csv

# Paths into an explanation. A column's name is its path with underscores.
_COLUMNS = (
    *("id", "prediction_id", "created_at", "created_by", "model", "version", "retrospective", "as_of"),
    *("leaf", "rule", "surrogate.label", "surrogate.output", "black_box.label", "black_box.output", "agrees"),
    *("interval", "production.output", "production.matches", "reasons_for", "reasons", "warnings"),
    *("instance", "baseline", "contributions", "score", "tree_sha256", "model_sha256"),
    *("format", "attributions", "reason_codes", "reason_codes_sha256", "needs_review", "counterfactuals"),
    *("alias", "supersedes", "metadata", "review_causes"),
)


def as_json_lines(batches: Iterable[list[str]]) -> Iterator[str]:
    for bodies in batches:
        yield "".join(f"{body}\n" for body in bodies)


def as_csv(batches: Iterable[list[str]]) -> Iterator[str]:
    yield write_csv([[path.replace(".", "_") for path in _COLUMNS]])
    for bodies in batches:
        documents = ({"retrospective": False, "format": 1} | orjson.loads(body) for body in bodies)
        yield write_csv([_cell(document, path) for path in _COLUMNS] for document in documents)


def _cell(document: Any, path: str) -> object:
    for key in path.split("."):
        document = None if document is None else document.get(key)
    return orjson.dumps(document).decode() if isinstance(document, list | dict) else document
