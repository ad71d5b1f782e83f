"""Checks a whole database against its journal, and the journal against its signatures. It writes nothing."""

import contextlib
import heapq
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from treestill._base import ConfigError
from treestill._evidence import Checkpoint, Frontier, PublicKey, leaf_of, signed_by
from treestill_service._journal.queries import entries, record_audit, tree
from treestill_service._platform.database.connections import Connection, Database

_MOST_FINDINGS = 1000
# A running server may be just about to sign what another process has numbered.
_PATIENCE_SECONDS = 3


@dataclass
class AuditReport:
    """`findings` has the first of `faults`. `waiting` entries are too new for `checkpoint`, so prove nothing yet."""

    entries: int = 0
    entered_later: int = 0
    waiting: int = 0
    checkpoint: Checkpoint | None = None
    faults: int = 0
    findings: list[str] = field(default_factory=list)

    def note(self, findings: Iterable[str]) -> None:
        try:
            for finding in findings:
                self.faults += 1
                if len(self.findings) < _MOST_FINDINGS:
                    self.findings.append(finding)
        except record_audit.UNREADABLE as error:
            self.note([f"The journal was edited, and a part of it cannot be read ({type(error).__name__})."])


def audit_database(database: Database, keys: Sequence[PublicKey], kept: Sequence[Checkpoint]) -> AuditReport:
    """`kept` are checkpoints that were saved elsewhere."""
    report, due = AuditReport(), _await_signature(database)
    with database.snapshot() as connection:
        report.note(_check_signer(connection, keys, due, report))
        report.note(_check_log(connection, keys, kept, report))
        report.note(_check_waiting(connection, report))
        report.note(record_audit.records_without_entries(connection))
        report.note(record_audit.misdirected_aliases(connection))
        report.note(record_audit.miscounted_models(connection))
        report.note(record_audit.changed_artefacts(connection))
        report.note(record_audit.changed_uploads(connection))
    report.waiting += max(report.entries - (report.checkpoint["size"] if report.checkpoint else 0), 0)
    return report


def _await_signature(database: Database) -> int:
    """Return how many entries should be signed by now."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with database.read() as connection:
        size = entries.journal_size(connection)
        with contextlib.suppress(*record_audit.UNREADABLE):
            while (last := tree.last_checkpoint(connection, signed=True)) and last["size"] < size:
                if time.monotonic() > deadline:
                    break
                time.sleep(0.2)
    return size


def _check_signer(connection: Connection, keys: Sequence[PublicKey], due: int, report: AuditReport) -> Iterator[str]:
    last = tree.last_checkpoint(connection, signed=True)
    if last is None:
        yield "No checkpoint is signed, so nothing is proved."
    elif not signed_by(keys, "checkpoint", last):
        yield f"The last signed checkpoint, of size {last['size']}, was not signed by the key given."
    else:
        report.checkpoint = last
        if last["size"] < due:
            yield f"Entries {last['size'] + 1} to {due} are not signed."


def _check_log(
    connection: Connection, keys: Sequence[PublicKey], kept: Sequence[Checkpoint], report: AuditReport
) -> Iterator[str]:
    # Earlier keys are records too, so the last signature stands behind them.
    known = [*keys, *_earlier_keys(connection)]
    stored = (("The checkpoint", one) for one in tree.all_checkpoints(connection))
    given = [("The kept checkpoint", one) for one in sorted(kept, key=lambda one: one["size"])]
    checkpoints = heapq.merge(stored, given, key=lambda named: named[1]["size"])
    following, frontier, last_seq, fitted, is_broken = next(checkpoints, None), Frontier(), 0, 0, False
    for batch in entries.entry_batches(connection, "seq"):
        nodes = []
        for entry in batch:
            if entry.seq != last_seq + 1:
                yield f"The journal goes from entry {last_seq} to {entry.seq}: entries were removed or renumbered."
            last_seq, report.entries = entry.seq, report.entries + 1
            report.entered_later += entry.entered_later
            nodes += frontier.append(leaf_of(entries.entry_document(entry)))
            while following and following[1]["size"] <= frontier.size:
                (name, checkpoint), following = following, next(checkpoints, None)
                place = f"{name} of size {checkpoint['size']}, from {checkpoint['created_at']},"
                if checkpoint["signature"] is not None and not signed_by(known, "checkpoint", checkpoint):
                    yield f"{place} has a signature that no known key made."
                if (checkpoint["size"], checkpoint["root"]) == (frontier.size, frontier.root.hex()):
                    fitted = frontier.size
                elif checkpoint in kept:
                    yield f"{place} does not fit: the database was rolled back or rewritten, or is another one."
                elif not is_broken:  # Every later one would say the same.
                    is_broken = True
                    span = f"entries {fitted + 1} to {frontier.size}"
                    yield f"{place} does not fit: {span} were edited, removed, inserted or reordered."
        if not is_broken and (wide := tree.kept_nodes(nodes)) != tree.stored_nodes(connection, wide):
            yield f"The tree's stored nodes do not fit entries {batch[0].seq} to {last_seq}."
        yield from record_audit.changed_records(connection, batch)
    if following:
        name, checkpoint = next((named for named in given if named[1]["size"] > frontier.size), following)
        fate = "the database was rolled back, or entries were removed"
        yield f"{name} has {checkpoint['size']} entries, and the journal only {frontier.size}: {fate}."


def _check_waiting(connection: Connection, report: AuditReport) -> Iterator[str]:
    for batch in entries.entry_batches(connection, "id"):
        report.waiting += len(batch)
        yield from record_audit.changed_records(connection, batch)


def _earlier_keys(connection: Connection) -> Iterator[PublicKey]:
    for record in tree.public_keys(connection):
        with contextlib.suppress(ConfigError):  # Its entry will show that it was edited.
            yield PublicKey.parse(record.pem.encode(), record.id)
