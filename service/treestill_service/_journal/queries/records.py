"""Each kind of record, and what of it is hashed. Writing an entry and auditing it both read the record through here.

A record is its row's columns that are not null. So a later release may add a column that is null in old rows, and
must change nothing else.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from treestill._evidence import canonical, sha256_of
from treestill_service._journal.shapes import EntryKind
from treestill_service._platform.database import drift_tables, evidence_tables, tables
from treestill_service._platform.database.bodies import STORED, texts_of
from treestill_service._platform.database.tables import (
    erasures,
    explanation_bodies,
    explanations,
    version_bodies,
    versions,
)
from treestill_service._platform.ids import timestamp

Fields = dict[str, Any]

_VERSION_PARTS = version_bodies.c[
    "tree", "fidelity", "signature", "config", "submitted_config", "provenance", "warnings"
]


@dataclass(frozen=True, kw_only=True)
class Record:
    """`fields` are permanent. `body` is None if the record never had one, or if it has been erased."""

    kind: EntryKind
    subject: str
    fields: Fields
    body: bytes | None = None
    summary: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class RecordKind:
    """`summary` is shown in the entry for good, so it must hold nothing that a person wrote or that tells of one."""

    name: EntryKind
    query: sa.Select[Any]
    subject: sa.ColumnElement[Any]
    summary: tuple[str, ...] = ()

    @property
    def table(self) -> sa.Table:
        """The record's own, whose columns the query selects first."""
        return cast(sa.Table, self.query.selected_columns[0].table)

    def among(self, subjects: Collection[str]) -> sa.ColumnElement[bool]:
        return self.subject.in_(subjects)

    def select(self) -> sa.Select[Any]:
        return self.query.add_columns(self.subject.label("entry_subject"))

    def find(self, connection: sa.Connection, subjects: Collection[str]) -> dict[str, Record]:
        rows = connection.execute(self.select().where(self.among(subjects))).all()
        return {record.subject: record for record in self.read_all(connection, rows)}

    def read_all(self, connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Record]:
        return [*map(self.read, rows)]

    def read(self, row: sa.Row[Any]) -> Record:
        columns = row._asdict()
        subject, body = columns.pop("entry_subject"), self._take_body(columns)
        fields = fields_of(columns)
        summary = {name: fields[name] for name in self.summary if name in fields}
        return Record(
            kind=self.name,
            subject=subject,
            fields=fields,
            body=body,
            summary=summary | ({"waived": True} if "waiver" in fields else {}),
        )

    def _take_body(self, columns: Fields) -> bytes | None:
        return None


class _Explanations(RecordKind):
    def read_all(self, connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Record]:
        texts = texts_of(connection, {row.id: row.body for row in rows})
        return [replace(self.read(row), body=texts[row.id].encode() if row.id in texts else None) for row in rows]

    def _take_body(self, columns: Fields) -> None:
        del columns["body"]


class _Versions(RecordKind):
    def _take_body(self, columns: Fields) -> bytes | None:
        """The body is a hash for each part, so that a bundle can prove the parts that it has without the others."""
        parts = {column.name: columns.pop(column.name) for column in _VERSION_PARTS}
        if (tree := parts.pop("tree")) is None:
            return None
        shown = {"fidelity": parts.pop("fidelity"), "columns": parts["signature"]["columns"]}
        texts = {"tree": tree, "rest": json.dumps(parts, sort_keys=True)}
        return canonical(
            {name: sha256_of(_as_json(part)) for name, part in shown.items()}
            | {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
        )


class _Deletions(RecordKind):
    def among(self, subjects: Collection[str]) -> sa.ColumnElement[bool]:
        """Name the key's own columns too: there can be millions of rows."""
        kinds, _, own = zip(*(subject.partition(":") for subject in subjects), strict=True)
        return sa.and_(erasures.c.kind.in_(set(kinds)), erasures.c.subject.in_(own), super().among(subjects))

    def read(self, row: sa.Row[Any]) -> Record:
        record = super().read(row)
        model, is_version, number = row.subject.partition("/")
        if is_version:
            record.fields.update(model=model, version=int(number))
        return record


def fields_of(columns: Fields) -> Fields:
    return {str(name): _as_json(value) for name, value in columns.items() if value is not None}


def _as_json(value: Any) -> Any:
    if isinstance(value, dict | list):
        # A cell that a report quotes may not be valid Unicode, which RFC 8785 refuses. That must not stop an upgrade.
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return timestamp(value) if isinstance(value, datetime) else value


def _text(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    return sa.cast(column, sa.Text)


def _of_a_version(table: sa.Table) -> sa.Select[Any]:
    return sa.select(table, versions.c.model, versions.c.version).select_from(table).outerjoin(versions)


def _by_id(name: EntryKind, table: sa.Table, *summary: str, select: Callable[..., Any] = sa.select) -> RecordKind:
    is_number = isinstance(table.c.id.type, sa.Integer)
    return RecordKind(name, select(table), _text(table.c.id) if is_number else table.c.id, summary)


VERSION_SUBJECT = versions.c.model + "/" + _text(versions.c.version)

_stones, _jobs = tables.tombstones, tables.jobs
_DELETIONS = (
    sa.select(erasures, _stones.c.created_at, _stones.c.created_by, explanations.c.version)
    .add_columns(sa.func.coalesce(explanations.c.model, _jobs.c.model).label("model"))
    .select_from(erasures)
    .outerjoin(_stones)
    .outerjoin(explanations, explanations.c.id == erasures.c.subject)
    .outerjoin(_jobs, _jobs.c.id == erasures.c.subject)
)
_EXPLANATIONS = sa.select(explanations, STORED).outerjoin(
    explanation_bodies, explanation_bodies.c.id == explanations.c.id
)
_RELEASES = sa.select(evidence_tables.hold_releases, evidence_tables.holds.c.model).select_from(
    evidence_tables.hold_releases
)

# In the order in which records from before the journal are entered.
KINDS: dict[str, RecordKind] = {
    kind.name: kind
    for kind in (
        _Versions("version", sa.select(versions, *_VERSION_PARTS).outerjoin(version_bodies), VERSION_SUBJECT),
        _by_id("tag", tables.version_tags, select=_of_a_version),
        RecordKind("artefact", _of_a_version(tables.artefacts), VERSION_SUBJECT + "/" + tables.artefacts.c.kind),
        _by_id("gate_run", tables.gate_runs, "passed", select=_of_a_version),
        _by_id("approval", evidence_tables.approvals, "decision", select=_of_a_version),
        _by_id("alias_policy", evidence_tables.alias_policies, "alias"),
        _by_id("alias_move", tables.alias_moves, "alias"),
        _by_id("retention_policy", evidence_tables.retention_policies),
        _by_id("reason_table", tables.reason_tables),
        _by_id("description", evidence_tables.descriptions),
        _Explanations("explanation", _EXPLANATIONS, explanations.c.id),
        _by_id("hold", evidence_tables.holds),
        RecordKind("hold_release", _RELEASES.outerjoin(evidence_tables.holds), evidence_tables.hold_releases.c.id),
        _by_id("erasure", _stones),
        _Deletions("deletion", _DELETIONS, erasures.c.kind + ":" + erasures.c.subject, ("tombstone_id",)),
        _by_id("signing_key", evidence_tables.signing_keys),
        _by_id("drift", drift_tables.drift_alarms, "drifted", select=_of_a_version),
    )
}
