"""Checks a signed export: a line for each explanation that the journal has, erased ones too, and then a manifest."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from treestill._evidence.signatures import Checkpoint, PublicKey, Signature, carried_key, signature_fault
from treestill._evidence.standing import standing_words


class Manifest(Signature):
    """`sha256` is of every byte before its line. `damaged` counts what the server found at odds with the journal."""

    filters: dict[str, Any]
    checkpoint: Checkpoint
    stored: int
    erased: int
    damaged: int
    sha256: str


class ExportCheck(TypedDict):
    match: bool
    faults: list[str]
    manifest: Manifest | None
    version_standing: dict[str, int]  # How many records have each, in words. An export of release 0.2 tells none.


def is_signed_export(beginning: bytes) -> bool:
    return beginning.startswith(b'{"signed_export":')


def verify_export(lines: Iterable[bytes], keys: Sequence[PublicKey]) -> ExportCheck:
    """`lines` keep their endings. Without `keys`, it is checked with the key in its heading, which shows no origin."""
    digest, heading, last, standings = hashlib.sha256(), b"", b"", Counter[str]()
    for line in lines:
        digest.update(last)
        heading, last = heading or line, line
        with contextlib.suppress(ValueError, LookupError, TypeError):
            own = orjson.loads(line)
            standings[standing_words((own["explanation"] | own)["version_standing"])] += 1
    try:
        manifest = TypeAdapter(Manifest).validate_python(orjson.loads(last)["manifest"], strict=True)
        is_all_covered = _is_only(manifest, last)
    except (ValidationError, ValueError, LookupError, TypeError):
        cut_short = "It does not end with its manifest: it is cut short."
        return {"match": False, "faults": [cut_short], "manifest": None, "version_standing": {}}
    faults = []
    if manifest["sha256"] != digest.hexdigest():
        faults.append("Lines have been changed, added or taken out.")
    if not is_all_covered:
        faults.append("Its last line holds more than the manifest, and no signature covers that.")
    if manifest["damaged"]:
        faults.append("The server found its database at odds with the journal. `treestill audit` says where.")
    if (signers := keys or _own_keys(heading)) and (fault := signature_fault(signers, "export", manifest)):
        faults.append(fault)
    return {
        "match": not faults,
        "faults": faults,
        "manifest": manifest,
        "version_standing": {} if faults else standings,
    }


def _is_only(manifest: Manifest, line: bytes) -> bool:
    """Writing the line again shows what parsing passes over, such as a member that is there twice."""
    parsed = orjson.loads(line)
    return parsed == {"manifest": manifest} and orjson.dumps(parsed) == line.removesuffix(b"\n")


def _own_keys(heading: bytes) -> list[PublicKey]:
    """Exports of release 0.2 carry none."""
    try:
        key = carried_key(orjson.loads(heading)["public_key"])
    except (ValueError, LookupError, TypeError):
        return []
    return [key] if key else []
