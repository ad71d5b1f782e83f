"""A version's provenance and settings as named facts. Keys that this release does not know are shown as they are."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from treestill._tree.frozen import FrozenTree

Facts = list[tuple[str, str]]

_OF_THE_VERSION = {"model": "Model", "version": "Version", "created_at": "Created", "tags": "Tags"}
_OF_THE_FILES = {
    "model_sha256": "Black box SHA-256",
    "data_sha256": "Reference data SHA-256",
    "evaluation_sha256": "Evaluation data SHA-256",
    "file_names": "Files",
    "seed": "Seed",
    "fit": "Fit",
    "libraries": "Software",
}
_OF_THE_ROWS = {
    "data": "In the reference data",
    "evaluation": "In the evaluation data",
    "non_finite": "Left out: no finite output",
    "train": "Used for fitting",
    "holdout": "Held out",
    "synthetic": "Synthetic",
}
_OF_THE_BLACK_BOX = {
    "inputs": "Inputs and their columns",
    "outputs": "Outputs",
    "score_columns": "No model file: scores were read from",
    "reading": "Read as",
    "classes": "Classes",
    "ignored_columns": "Columns it does not use",
}


def version_facts(version: Mapping[str, Any], tree: FrozenTree) -> dict[str, Facts]:
    """Return the facts under their headings."""
    provenance = dict(version.get("provenance") or {})
    rows, inferred = provenance.pop("rows", None) or {}, provenance.pop("inferred", None) or {}
    identity = {name: version.get(key) for key, name in _OF_THE_VERSION.items()} | {"Tree SHA-256": tree.sha256}
    reading = {key: inferred.get(key) for key in _OF_THE_BLACK_BOX}
    # The mapping of inputs is long, and stands once.
    settings = {key: value for key, value in (version.get("config") or {}).items() if key != "inputs" or not inferred}
    return {
        "What was distilled": _facts(identity | provenance, _OF_THE_FILES),
        "Rows": _facts(rows, _OF_THE_ROWS),
        "How the black box was read": _facts(reading, _OF_THE_BLACK_BOX),
        "Settings": _facts(settings, {}),
    }


def _facts(record: Mapping[str, Any], names: Mapping[str, str]) -> Facts:
    worded = ((names.get(key, key), _words(value)) for key, value in record.items() if value is not None)
    return [(name, words) for name, words in worded if words]


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(key if words == key else f"{key}: {words}" for key, words in _facts(value, {}))
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return value if isinstance(value, str) else json.dumps(value, default=str)
