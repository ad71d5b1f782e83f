"""One explanation with all that it was computed from, to be checked with no server."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import rfc8785
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from treestill._assess.shapes import FidelityReport
from treestill._base.errors import DataError, TreeFormatError
from treestill._explain.replaying import replay
from treestill._explain.shapes import Mismatch, Replay
from treestill._inputs.tables.column import Column
from treestill._tree.frozen import FrozenTree

_LARGEST_EXACT_INTEGER = 2**53 - 1
_WHAT_IT_PROVES = (
    "A match proves consistency, not origin: this explanation follows from this tree, but anyone can make a "
    "consistent bundle. For origin, compare its hashes with the server's, or with a record made at the time."
)


class BundleHashes(TypedDict):
    explanation: str
    tree: str
    fidelity: str
    columns: str


class Bundle(TypedDict):
    """All that is needed to check one explanation offline. Hashes are SHA-256 of RFC 8785 canonical JSON."""

    bundle_format: Literal[1]
    explanation: dict[str, Any]
    tree: dict[str, Any]
    fidelity: dict[str, Any]
    columns: list[dict[str, Any]]
    sha256: BundleHashes


def make_bundle(
    explanation: Mapping[str, Any], tree: FrozenTree, report: FidelityReport, columns: Sequence[Column]
) -> Bundle:
    """Gather a stored explanation, its version's tree, report and columns, and their hashes."""
    parts = {
        "explanation": dict(explanation),
        "tree": tree.to_dict(),
        "fidelity": report,
        "columns": [column.model_dump(mode="json") for column in columns],
    }
    return cast(Bundle, {"bundle_format": 1, **parts, "sha256": {name: _sha256(part) for name, part in parts.items()}})


def verify_bundle(document: Any) -> Replay:
    """Check a bundle's hashes and replay its explanation. Raises `DataError` if it is not a bundle at all."""
    bundle = _parse(Bundle, document, "")
    mismatches: list[Mismatch] = []
    for name in BundleHashes.__annotations__:
        claimed, found = bundle["sha256"][name], _sha256(bundle[name])
        if claimed != found:
            mismatches.append({"field": f"sha256.{name}", "stored": claimed, "recomputed": found})
    checked = [f"sha256.{name}" for name in BundleHashes.__annotations__]
    try:
        tree = FrozenTree(bundle["tree"])
        report = _parse(FidelityReport, bundle["fidelity"], "fidelity.")
        columns = _parse(list[Column], bundle["columns"], "columns.")
    except (TreeFormatError, DataError) as error:
        if not mismatches:
            raise DataError(str(error), code="invalid_bundle") from None
        return {"match": False, "checked": checked, "mismatches": mismatches, "note": f"{error} {_WHAT_IT_PROVES}"}
    replayed = replay(bundle["explanation"], tree, report, columns)
    return {
        "match": replayed["match"] and not mismatches,
        "checked": checked + replayed["checked"],
        "mismatches": mismatches + replayed["mismatches"],
        "note": f"{replayed['note']} {_WHAT_IT_PROVES}",
    }


def _parse(shape: Any, document: Any, within: str) -> Any:
    try:
        return TypeAdapter(shape).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = within + ".".join(map(str, fault["loc"])) or "the top"
        raise _not_a_bundle(f"at {place:.100}: {fault['msg']}") from None


def _sha256(part: Any) -> str:
    try:
        return hashlib.sha256(rfc8785.dumps(json.loads(json.dumps(part), parse_int=_as_in_rfc8785))).hexdigest()
    except (ValueError, RecursionError) as error:
        raise _not_a_bundle(str(error)) from None


def _as_in_rfc8785(digits: str) -> int | float:
    """There, every number is a double, so an integer past 2^53 is read as one."""
    return float(digits) if abs(float(digits)) > _LARGEST_EXACT_INTEGER else int(digits)


def _not_a_bundle(why: str) -> DataError:
    return DataError(f"This is not an explanation bundle of format 1: {why}. Download it again.", "invalid_bundle")
