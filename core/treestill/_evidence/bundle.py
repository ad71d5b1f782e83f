"""One explanation with all that it was computed from, to be checked with no server."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NotRequired, cast

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from treestill._base.errors import DataError, TreeFormatError
from treestill._evidence.digests import member_sha256
from treestill._evidence.proofs import HISTORY, Fault, Proof, first_signed_at, proof_faults, whole_sha256
from treestill._evidence.signatures import PublicKey
from treestill._explain.codes import ReasonTable
from treestill._explain.replaying import replay
from treestill._explain.shapes import Mismatch, Replay
from treestill._report.shapes import FidelityReport
from treestill._tables.column import Column
from treestill._tree.frozen import FrozenTree

_ORIGIN_UNCHECKED = (
    "Its origin is unchecked. A match proves consistency, not origin, as anyone can make a consistent bundle. "
    "For origin, check it with the server's public key."
)
_FORMATS_BEFORE_PROOFS = (1, 2)  # A later explanation has never been bundled without a proof.
_NO_PROOF = f"It has no proof, so nothing confirms its ids, its times or any history. {_ORIGIN_UNCHECKED}"
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_tree_in = lru_cache(4)(lambda text: FrozenTree(json.loads(text)))  # A pack's bundles share a few.


class BundleHashes(TypedDict):
    explanation: str
    tree: str
    fidelity: str
    columns: str


class _Replayable(TypedDict):
    bundle_format: Literal[1]
    explanation: dict[str, Any]
    tree: dict[str, Any]
    fidelity: dict[str, Any]
    columns: list[dict[str, Any]]
    sha256: BundleHashes
    # The reason codes that the explanation names, whose hash is its own `reason_codes_sha256`.
    reason_table: NotRequired[dict[str, Any]]


class Bundle(_Replayable):
    """All that is needed to check one explanation offline. Hashes are SHA-256 of RFC 8785 canonical JSON.

    `proof` is null only in some bundles of release 0.2.
    """

    alias_history: NotRequired[list[dict[str, Any]]]
    gate_runs: NotRequired[list[dict[str, Any]]]
    approvals: NotRequired[list[dict[str, Any]]]
    proof: NotRequired[Proof | None]


def make_bundle(
    explanation: Mapping[str, Any],
    tree: FrozenTree,
    report: FidelityReport,
    columns: list[dict[str, Any]],
    table: ReasonTable | None = None,
    **others: Any,
) -> Bundle:
    """`columns` are as they were stored and hashed, without any default that a later release fills in."""
    parts = {"explanation": dict(explanation), "tree": tree.document, "fidelity": report, "columns": columns}
    hashes = {name: _sha256(name, part) for name, part in parts.items()}
    codes = {} if table is None else {"reason_table": table.document}
    return cast(Bundle, {"bundle_format": 1, **parts, "sha256": hashes, **codes, **others})


def verify_bundle(document: Any, keys: Sequence[PublicKey] = ()) -> Replay:
    """Check a bundle's hashes and its proof, and replay its explanation. With `keys`, one must have signed it.

    Raises `DataError` if it is not a bundle at all.
    """
    result = check_consistency(document)
    # Release 0.1 gave neither a history nor a proof, and 0.2 a null proof where it had none.
    had_proof = document["proof"] is not None if "proof" in document else any(name in document for name in HISTORY)
    needs_proof = bool(keys) or had_proof or document["explanation"].get("format", 1) not in _FORMATS_BEFORE_PROOFS
    faults, meaning = _check_proof(document, keys) if needs_proof else ([], _NO_PROOF)
    unproved: list[Mismatch] = [{"field": part, "stored": None, "recomputed": why} for part, why in faults]
    return {
        "match": result["match"] and not faults,
        "checked": [*result["checked"], *(["proof"] if needs_proof else [])],
        "mismatches": result["mismatches"] + unproved,
        "note": f"{result['note']} {meaning}",
    }


def _check_proof(bundle: Mapping[str, Any], keys: Sequence[PublicKey]) -> tuple[list[Fault], str]:
    unproved = "Its origin is not proved."
    try:
        proof = _adapter(Proof).validate_python(bundle.get("proof"), strict=True)
    except ValidationError:
        return [("proof", "It has no proof that can be read. Download it again.")], unproved
    if faults := [*proof_faults(bundle, proof, keys), *_additions(bundle)] or _other_changes(bundle, proof):
        return [(f"{part:.100}", why) for part, why in faults], unproved
    if not keys:
        if "public_key" in proof:
            signer = f"It was signed by the key that it carries, {proof['contents']['key_id']}."
        elif proof["contents"]["signature"] is None:
            signer = "It fits its proof, but it is unsigned."
        else:
            signer = "It fits its proof, but carries no key to check the signatures with."
        return [], f"{signer} {_ORIGIN_UNCHECKED}"
    moment = first_signed_at(proof, keys) or proof["checkpoint"]["created_at"]
    entry = proof["explanation"]["entry"]
    meaning = f"Its origin is proved: this key had signed it, as entry {entry['seq']} of the journal, by {moment}."
    if entry["entered_later"]:
        meaning += " It was entered later than it was made, so nothing is proved of the time before."
    return [], meaning


def _other_changes(bundle: Mapping[str, Any], proof: Proof) -> list[Fault]:
    claimed = proof["contents"].get("sha256")
    try:
        is_intact = claimed is None or claimed == whole_sha256(bundle)
    except (ValueError, RecursionError):
        is_intact = False
    return [] if is_intact else [("proof.contents", "The bundle is not the one that was signed.")]


def _additions(bundle: Mapping[str, Any]) -> list[Fault]:
    """Whatever else is in the file would pass for proved along with the rest."""
    added = [name for name in bundle if name not in Bundle.__annotations__]
    added += [f"sha256.{name}" for name in bundle["sha256"] if name not in BundleHashes.__annotations__]
    named = bundle["explanation"].get("reason_codes_sha256")
    if "reason_table" in bundle and _sha256("reason_table", bundle["reason_table"]) != named:
        added.append("reason_table")
    return [(name, "No signature covers it.") for name in added]


def check_consistency(document: Any) -> Replay:
    """Check the hashes and replay the explanation, whatever the proof."""
    bundle = _parse(_Replayable, document, "")
    mismatches: list[Mismatch] = []
    for name in BundleHashes.__annotations__:
        claimed, found = bundle["sha256"][name], _sha256(name, bundle[name])
        if claimed != found:
            mismatches.append({"field": f"sha256.{name}", "stored": claimed, "recomputed": found})
    checked = [f"sha256.{name}" for name in BundleHashes.__annotations__]
    try:
        tree = _tree_in(json.dumps(bundle["tree"]))
        report = _parse(FidelityReport, bundle["fidelity"], "fidelity.")
        columns = _parse(list[Column], bundle["columns"], "columns.")
        table = _parse(ReasonTable, bundle["reason_table"], "reason_table.") if "reason_table" in bundle else None
    except (TreeFormatError, DataError) as error:
        if not mismatches:
            raise DataError(str(error), code="invalid_bundle") from None
        return {"match": False, "checked": checked, "mismatches": mismatches, "note": str(error)}
    replayed = replay(bundle["explanation"], tree, report, columns, table=table)
    return {
        "match": replayed["match"] and not mismatches,
        "checked": checked + replayed["checked"],
        "mismatches": mismatches + replayed["mismatches"],
        "note": replayed["note"],
    }


def _parse(shape: Any, document: Any, within: str) -> Any:
    try:
        return _adapter(shape).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = within + ".".join(map(str, fault["loc"])) or "the top"
        raise _not_a_bundle(f"at {place:.100}: {fault['msg']}") from None


def _sha256(name: str, part: Any) -> str:
    try:
        return member_sha256(name, part)
    except (ValueError, RecursionError) as error:
        raise _not_a_bundle(str(error)) from None


def _not_a_bundle(why: str) -> DataError:
    return DataError(f"This is not an explanation bundle of format 1: {why}. Download it again.", "invalid_bundle")
