"""A bundle's proof of origin: its shape, and its check."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

from treestill._evidence import merkle
from treestill._evidence.digests import canonical, exact_sha256_of, leaf_of, salted
from treestill._evidence.signatures import Checkpoint, PublicKey, Signature, carried_key, signature_fault

# The bundle's lists of records, and the kind of entry that each has.
HISTORY = {"alias_history": "alias_move", "gate_runs": "gate_run", "approvals": "approval"}

Fault = tuple[str, str]

_UNCOVERED = "No signature covers it."
_ALTERED = "It is not what was signed."
_CHECKPOINT = re.compile(r"[0-9a-f]{64} [A-Za-z0-9+/]{86}== [0-9-]{10}T[0-9:.]{15}Z")


class Proven(TypedDict):
    """A journal entry, what opens its hashes, and its RFC 9162 inclusion proof. `body` is the text that was hashed."""

    entry: dict[str, Any]
    record: dict[str, Any]
    salt: str
    body: str | None
    body_salt: str | None
    path: list[str]


class FirstSigned(TypedDict):
    """The earliest signed checkpoint with the explanation in it, which shows how old it is at least."""

    checkpoint: Checkpoint
    path: list[str]


class Contents(Signature):
    """The server's word on which entries it put in, and from release 0.3 on, the hash of all else in the bundle."""

    root: str
    entries: list[int]
    sha256: NotRequired[str]


class Proof(TypedDict):
    checkpoint: Checkpoint
    explanation: Proven
    version: Proven
    history: list[Proven]
    first_signed: FirstSigned | None
    contents: Contents
    public_key: NotRequired[str]


def whole_sha256(bundle: Mapping[str, Any]) -> str:
    """Hash all of a bundle but its proof's `contents`."""
    proof = {name: member for name, member in bundle["proof"].items() if name != "contents"}
    return exact_sha256_of({**bundle, "proof": proof})


def proof_faults(bundle: Mapping[str, Any], proof: Proof, keys: Sequence[PublicKey]) -> Iterator[Fault]:
    """Yield each part of a bundle that its proof does not stand behind, with the reason.

    `proof` has only the known members of the bundle's. Without `keys`, the signatures are checked with its own, if any.
    """
    yield from ((place, _UNCOVERED) for place in _unknown_members(bundle["proof"], proof, "proof"))
    checkpoint, contents = proof["checkpoint"], proof["contents"]
    if "public_key" in proof:
        own = carried_key(proof["public_key"])
        if own is None or own.id != contents["key_id"] or "sha256" not in contents:
            yield "proof.public_key", _UNCOVERED
        elif not keys:
            keys = [own]
    if keys and (fault := signature_fault(keys, "checkpoint", checkpoint)):
        yield "proof.checkpoint", fault
    if keys and (fault := signature_fault(keys, "bundle", contents)):
        yield "proof.contents", fault
    items = [proof["explanation"], proof["version"], *proof["history"]]
    if (contents["root"], contents["entries"]) != (checkpoint["root"], [item["entry"].get("seq") for item in items]):
        yield "proof.contents", "Entries have been added or taken out."
    names = ["explanation", "version", *(f"history.{index}" for index in range(len(proof["history"])))]
    unproven = [name for name, item in zip(names, items, strict=True) if not _is_proven(item, checkpoint)]
    yield from ((f"proof.{name}", "It is not what the journal holds.") for name in unproven)
    if not unproven:
        yield from ((name, _ALTERED) for name in _altered_parts(bundle, proof))
    if not _is_first_signed_sound(proof, keys):
        yield "proof.first_signed", _ALTERED


def _unknown_members(given: Any, known: Any, place: str) -> Iterator[str]:
    if isinstance(given, dict) and given != known:
        for name, member in given.items():
            at = f"{place}.{name}"
            yield from _unknown_members(member, known[name], at) if name in known else [at]
    elif isinstance(given, list) and given != known:
        for index, pair in enumerate(zip(given, known, strict=True)):
            yield from _unknown_members(*pair, f"{place}.{index}")


def _is_first_signed_sound(proof: Proof, keys: Sequence[PublicKey]) -> bool:
    """One by an earlier key than those given is not relied on, but must still be a checkpoint with this entry in it."""
    if (first := proof["first_signed"]) is None:
        return True
    checkpoint = first["checkpoint"]
    if checkpoint["key_id"] in {key.id for key in keys}:
        return first_signed_at(proof, keys) is not None
    is_spelt_as_one = _CHECKPOINT.fullmatch("{key_id} {signature} {created_at}".format_map(checkpoint)) is not None
    return is_spelt_as_one and _is_proven({**proof["explanation"], "path": first["path"]}, checkpoint)


def first_signed_at(proof: Proof, keys: Sequence[PublicKey]) -> str | None:
    first = proof["first_signed"]
    if first is None or signature_fault(keys, "checkpoint", first["checkpoint"]):
        return None
    then: Proven = {**proof["explanation"], "path": first["path"]}
    return first["checkpoint"]["created_at"] if _is_proven(then, first["checkpoint"]) else None


def _is_proven(item: Proven, checkpoint: Checkpoint) -> bool:
    entry, body = item["entry"], item["body"]
    try:
        root, path = bytes.fromhex(checkpoint["root"]), [bytes.fromhex(node) for node in item["path"]]
        return (
            checkpoint["size"] < 2**63
            and [node.hex() for node in (root, *path)] == [checkpoint["root"], *item["path"]]
            and (body is None) == (item["body_salt"] is None)
            and all(salt == bytes.fromhex(salt).hex() for salt in (item["salt"], item["body_salt"] or ""))
            and merkle.includes(root, checkpoint["size"], entry["seq"] - 1, leaf_of(entry), path)
            and entry["record_sha256"] == salted(item["salt"], canonical(item["record"]))
            and entry["body_sha256"] == (None if body is None else salted(item["body_salt"] or "", body.encode()))
        )
    except (LookupError, TypeError, ValueError, RecursionError):
        return False


def _altered_parts(bundle: Mapping[str, Any], proof: Proof) -> Iterator[str]:
    """Compare what a reader of the bundle sees with what the proof, which holds, says."""
    explanation, version = proof["explanation"], proof["version"]
    if (explanation["entry"]["kind"], version["entry"]["kind"]) != ("explanation", "version"):
        yield "proof"
        return
    if not _same(bundle["explanation"], json.loads(explanation["body"] or "null")):
        yield "explanation"
    hashes = json.loads(version["body"] or "{}")
    yield from (name for name in ("tree", "fidelity", "columns") if bundle["sha256"][name] != hashes.get(name))
    for name, kind in HISTORY.items():
        if not _same(bundle.get(name), [item["record"] for item in proof["history"] if item["entry"]["kind"] == kind]):
            yield name


def _same(shown: Any, proven: Any) -> bool:
    """Canonical JSON tells `true` from 1, but rounds a long integer, such as an account's number, to a double."""
    try:
        is_spelt_alike = json.dumps(shown) == json.dumps(proven)  # As a rule it is, and that is quick to see.
        return shown == proven and (is_spelt_alike or canonical(shown) == canonical(proven))
    except (ValueError, RecursionError):
        return False
