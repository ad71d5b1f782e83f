"""Checks a signed export: a line for each explanation that the journal has, erased ones too, and then a manifest."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from treestill._evidence.signatures import Checkpoint, PublicKey, Signature, signature_fault

_OPENING = b'{"signed_export":'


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


def is_signed_export(beginning: bytes) -> bool:
    return beginning.startswith(_OPENING)


def verify_export(lines: Iterable[bytes], keys: Sequence[PublicKey]) -> ExportCheck:
    """`lines` keep their endings. Without `keys`, this finds only accidents, such as a download that broke off."""
    digest, last = hashlib.sha256(), b""
    for line in lines:
        digest.update(last)
        last = line
    try:
        manifest = TypeAdapter(Manifest).validate_python(orjson.loads(last)["manifest"])
    except (ValidationError, ValueError, LookupError, TypeError):
        return {"match": False, "faults": ["It does not end with its manifest: it is cut short."], "manifest": None}
    faults = []
    if manifest["sha256"] != digest.hexdigest():
        faults.append("Lines have been changed, added or taken out.")
    if manifest["damaged"]:
        faults.append("The server found its database at odds with the journal. `treestill audit` says where.")
    if keys and (fault := signature_fault(keys, "export", manifest)):
        faults.append(fault)
    return {"match": not faults, "faults": faults, "manifest": manifest}
