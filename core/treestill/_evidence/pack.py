"""Checks an audit pack offline: a zip of a table, statements and bundles, with a signed manifest of their hashes."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from treestill._base.errors import DataError
from treestill._evidence.bundle import verify_bundle
from treestill._evidence.signatures import PublicKey, carried_key, signature_fault

MANIFEST = "manifest.json"
_MOST_BYTES = 2**28
_UNREADABLE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError, LookupError, TypeError)


class PackCheck(TypedDict):
    """`decisions` are the rows of the pack's table, and are given only if it matches."""

    match: bool
    faults: list[str]
    decisions: list[dict[str, Any]]


def verify_pack(path: Path, keys: Sequence[PublicKey] = ()) -> PackCheck:
    """Without `keys`, signatures are checked with the key that it carries. Raises `DataError` if it is no pack."""
    try:
        with zipfile.ZipFile(path) as pack:
            manifest = json.loads(_content(pack, MANIFEST))
            keys = keys or [*filter(None, [carried_key(manifest["public_key"])])]
            fault = signature_fault(keys, "pack", manifest)
            faults = [f"{MANIFEST}: {fault}"] if fault else [*_faults(pack, manifest["files"], keys)]
            return {"match": not faults, "faults": faults, "decisions": [] if faults else manifest["decisions"]}
    except _UNREADABLE as error:
        raise DataError(f"{path} is not an audit pack that can be read: {error}", "invalid_bundle") from None


def _faults(pack: zipfile.ZipFile, hashes: dict[str, str], keys: Sequence[PublicKey]) -> Iterator[str]:
    due = {MANIFEST, *hashes}
    # A pack that was unzipped and zipped again has entries for its folders.
    for name in (entry.filename for entry in pack.infolist() if not entry.is_dir() or entry.file_size):
        if name not in due:  # Or there twice, and a reader might open the other.
            yield f"{name:.200}: No signature covers it."
            continue
        due.remove(name)
        if name == MANIFEST:
            continue
        if hashlib.sha256(content := _content(pack, name)).hexdigest() != hashes[name]:
            yield f"{name}: It is not what was signed."
        elif name.startswith("bundles/"):
            mismatches = verify_bundle(json.loads(content), keys)["mismatches"]
            yield from (f"{name}: {mismatch['field']} does not match." for mismatch in mismatches)
    yield from (f"{name}: It is missing." for name in sorted(due))


def _content(pack: zipfile.ZipFile, name: str) -> bytes:
    with pack.open(name) as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"{name:.200} is too large.")
    return content
