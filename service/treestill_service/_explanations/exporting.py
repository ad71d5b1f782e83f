"""Stored explanations as a file: flat, whole, or signed so that none can be left out."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from treestill._evidence import Checkpoint, Frontier, SigningKey, leaf_of, signed
from treestill._render import write_csv
from treestill_service._explanations.packing import Dossier
from treestill_service._explanations.queries.lookup import Search
from treestill_service._journal.notary import Notary
from treestill_service._journal.queries import entries
from treestill_service._journal.queries.records import KINDS
from treestill_service._journal.queries.tree import last_checkpoint
from treestill_service._platform.database.connections import Connection
from treestill_service._platform.ids import timestamp
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service

# Paths into an explanation. A column's name is its path with underscores.
_COLUMNS = (
    *("id", "prediction_id", "created_at", "created_by", "model", "version", "retrospective", "as_of"),
    *("leaf", "rule", "surrogate.label", "surrogate.output", "black_box.label", "black_box.output", "agrees"),
    *("interval", "production.output", "production.matches", "reasons_for", "reasons", "warnings"),
    *("instance", "baseline", "contributions", "score", "tree_sha256", "model_sha256"),
    *("format", "attributions", "reason_codes", "reason_codes_sha256", "needs_review", "counterfactuals"),
    *("alias", "supersedes", "metadata", "review_causes"),
    *("version_standing.approval", "version_standing.gate", "version_standing.waived"),
)


def as_json_lines(service: Service, batches: Iterable[list[str]]) -> Iterator[str]:
    """A record that lacks its standing gets it as a last member, after the very text that was stored."""
    dossier = Dossier(service)
    for bodies in batches:
        added = ((body, _missing_standing(dossier, body)) for body in bodies)
        yield "".join(
            f"{body[:-1]},{orjson.dumps(more).decode()[1:]}\n" if more else f"{body}\n" for body, more in added
        )


def _missing_standing(dossier: Dossier, body: str | bytes) -> dict[str, Any]:
    """Return the member that an earlier release did not store, or none. A damaged body gets none."""
    with contextlib.suppress(ValueError, TypeError):
        if "version_standing" not in (explanation := orjson.loads(body)):
            return {"version_standing": dossier.standing_if_known(explanation)}
    return {}


def as_csv(service: Service, batches: Iterable[list[str]]) -> Iterator[str]:
    standing = Dossier(service).standing_if_known
    yield write_csv([[path.replace(".", "_") for path in _COLUMNS]])
    for bodies in batches:
        documents = ({"retrospective": False, "format": 1} | orjson.loads(body) for body in bodies)
        documents = (document | {"version_standing": standing(document)} for document in documents)
        yield write_csv([_cell(document, path) for path in _COLUMNS] for document in documents)


def _cell(document: Any, path: str) -> object:
    for key in path.split("."):
        document = None if document is None else document.get(key)
    return orjson.dumps(document).decode() if isinstance(document, list | dict) else document


def signed_export(service: Service, search: Search) -> Iterator[bytes]:
    """Raises at once, before the first line, if it cannot be made."""
    if search.label is not None:
        raise Problem(
            422, "invalid_request", "A label is erased with its explanation, so a signed export cannot use it."
        )
    service[Notary].seal()
    key = service[Notary].signing_key()
    with service.database.read() as connection:
        checkpoint = last_checkpoint(connection, signed=True)
    if checkpoint is None:
        raise Problem(404, "journal_empty", "The journal has no entries yet.")
    return _lines(service, search, checkpoint, key)


def _lines(service: Service, search: Search, checkpoint: Checkpoint, key: SigningKey) -> Iterator[bytes]:
    """The whole journal is hashed on the way: an entry that was edited out of the filter would otherwise go unseen."""
    filters, dossier = _filters(search), Dossier(service)
    heading = {"signed_export": 1, "filters": filters, "public_key": key.public.pem}
    opening = orjson.dumps(heading, option=orjson.OPT_APPEND_NEWLINE)
    digest, frontier, counts, after = hashlib.sha256(opening), Frontier(), Counter[str](), 0
    yield opening
    while True:
        with service.database.snapshot() as connection:
            batch = entries.entries_between(connection, after, checkpoint["size"])
            lines = list(_account_for(connection, search, batch))
        if not batch:
            break
        after = batch[-1].seq
        for entry in batch:
            frontier.append(leaf_of(entries.entry_document(entry)))
        for line in lines:  # Not in the snapshot, as this may take a connection of its own.
            if body := line.get("explanation"):
                line |= {"explanation": orjson.Fragment(body), **_missing_standing(dossier, body)}
        counts.update(line["status"] for line in lines)
        text = b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)
        digest.update(text)
        yield text
    counts["damaged"] += frontier.root.hex() != checkpoint["root"]
    totals = {status: counts[status] for status in ("stored", "erased", "damaged")}
    claims = {"filters": filters, "checkpoint": checkpoint, **totals, "sha256": digest.hexdigest()}
    yield orjson.dumps({"manifest": signed(key, "export", claims)}, option=orjson.OPT_APPEND_NEWLINE)


def _account_for(connection: Connection, search: Search, batch: Sequence[entries.Entry]) -> Iterator[dict[str, Any]]:
    ours = {
        entry.subject: entry
        for entry in batch
        if entry.kind == "explanation" and search.model in (None, entry.model) and search.principal.may_see(entry.model)
    }
    if not ours:
        return
    records, matching = KINDS["explanation"].find(connection, ours), search.among(connection, ours)
    deletions = entries.find_entries(connection, "deletion", [f"explanation:{subject}" for subject in ours])
    for subject, entry in ours.items():
        record, line = records.get(subject), {"seq": entry.seq, "id": subject, "status": "damaged"}
        if record is None or not entries.fits_record(entry, record):
            yield line
        elif subject in matching:
            if record.body is None and (deletion := deletions.get(f"explanation:{subject}")):
                line |= {"status": "erased", "record": record.fields, **deletion.summary}
            elif record.body is not None and entries.fits_body(entry, record.body):
                line |= {"status": "stored", "explanation": record.body}
            yield line


def _filters(search: Search) -> dict[str, Any]:
    """`models` are those that the key was limited to."""
    times = {name: timestamp(moment) for name in ("since", "until") if (moment := getattr(search, name))}
    exact = {name: getattr(search, name) for name in ("model", "version", "prediction_id")}
    exact["models"] = search.principal.models and sorted(search.principal.models)
    return {name: value for name, value in exact.items() if value is not None} | times
