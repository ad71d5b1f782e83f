"""Blocks of counted explanations. They are derived, so no records, and they follow the journal's order."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from treestill_service._batches.queries import unfinished_batches
from treestill_service._drift.shapes import Selection
from treestill_service._journal.queries.entries import enter
from treestill_service._journal.queries.tree import lock_journal
from treestill_service._platform.database.connections import Database, upsert
from treestill_service._platform.database.drift_tables import drift_alarms, drift_blocks, drift_cursors
from treestill_service._platform.database.evidence_tables import journal
from treestill_service._platform.database.tables import erasures, explanations, version_bodies, versions
from treestill_service._platform.ids import hour_of, id_floor, moment_of, new_id, now
from treestill_service._versions.queries.versions import Version, resolve
from treestill_service._versions.standing import DriftFinding

# A measurement that ended sooner than this after an explanation's time may have begun before it was committed.
_SETTLED = timedelta(minutes=10)


class Member(NamedTuple):
    seq: int
    id: str


@dataclass(frozen=True, kw_only=True)
class Block:
    """A row of `drift_blocks`."""

    hour: int
    first_seq: int
    last_seq: int
    first_id: str
    last_id: str
    size: int
    left_out: int
    tally: bytes | None

    def is_within(self, selection: Selection) -> bool:
        low, high = id_range(selection)
        return low <= self.first_id and self.last_id < high


_BLOCKS = sa.select(*(drift_blocks.c[field.name] for field in fields(Block)))


def id_range(selection: Selection) -> tuple[str, str]:
    since, until = selection.since, selection.until
    return id_floor(since) if since else "", id_floor(until) if until else "g"  # Ids are hexadecimal.


@contextlib.contextmanager
def changing_blocks(database: Database, version: Version) -> Iterator[sa.Connection]:
    """Run a transaction that takes turns with other counters and with every deletion. Raises 410 after a withdrawal."""
    with database.write() as connection:
        lock_journal(connection)
        resolve(connection, version.model, str(version.version))
        yield connection


def counted_up_to(connection: sa.Connection, version: Version) -> int:
    return connection.scalar(sa.select(drift_cursors.c.seq).filter_by(version_id=version.id)) or 0


def move_cursor(connection: sa.Connection, version: Version, seq: int) -> None:
    row = upsert(connection, drift_cursors).values(version_id=version.id, seq=seq)
    connection.execute(row.on_conflict_do_update(index_elements=["version_id"], set_={"seq": seq}))


def next_members(connection: sa.Connection, version: Version, after: int, last: int, limit: int) -> list[Member]:
    return _members(connection, _sealed(version, after, last).order_by(journal.c.seq).limit(limit))


def count_members(connection: sa.Connection, version: Version, after: int, last: int, selection: Selection) -> int:
    low, high = id_range(selection)
    subject = journal.c.subject + ""  # Off its index, which would have every model's explanations of that time read.
    query = _sealed(version, after, last).where(subject >= low, subject < high)
    return connection.scalar(query.with_only_columns(sa.func.count()).select_from(journal)) or 0


def members_of(connection: sa.Connection, version: Version, block: Block) -> list[Member]:
    query = _sealed(version, block.first_seq - 1, block.last_seq)
    return _members(connection, query.where(journal.c.subject >= block.first_id, journal.c.subject <= block.last_id))


def blocks_touching(connection: sa.Connection, version: Version, selection: Selection) -> list[Block]:
    """Return them oldest first."""
    low, high = id_range(selection)
    own = _BLOCKS.filter_by(version_id=version.id).where(drift_blocks.c.last_id >= low, drift_blocks.c.first_id < high)
    return [Block(**row._asdict()) for row in connection.execute(own.order_by("hour", "first_seq"))]


def last_block(connection: sa.Connection, version: Version, hour: int) -> Block | None:
    query = _BLOCKS.filter_by(version_id=version.id, hour=hour).order_by(drift_blocks.c.first_seq.desc())
    row = connection.execute(query.limit(1)).first()
    return None if row is None else Block(**row._asdict())


def save_block(connection: sa.Connection, version: Version, block: Block) -> None:
    row = upsert(connection, drift_blocks).values(version_id=version.id, **asdict(block))
    connection.execute(row.on_conflict_do_update(index_elements=list(drift_blocks.primary_key), set_=asdict(block)))


def refill_block(connection: sa.Connection, version: Version, block: Block) -> None:
    """Store a block that was counted again, unless another counter has done so, and may have added to it."""
    key = {"version_id": version.id, "hour": block.hour, "first_seq": block.first_seq, "last_seq": block.last_seq}
    refill = drift_blocks.update().filter_by(**key).where(drift_blocks.c.tally.is_(None))
    connection.execute(refill.values(size=block.size, left_out=block.left_out, tally=block.tally))


def any_erased(connection: sa.Connection, ids: Sequence[str]) -> bool:
    erased = sa.select(erasures.c.subject).where(erasures.c.kind == "explanation", erasures.c.subject.in_(ids))
    return connection.scalar(erased.limit(1)) is not None


def forget_counts(connection: sa.Connection, ids: Collection[str]) -> None:
    """Empty the blocks that may count these explanations, since a small one tells much of its rows."""
    owner = sa.and_(versions.c.model == explanations.c.model, versions.c.version == explanations.c.version)
    owned = sa.select(versions.c.id, explanations.c.id).join_from(explanations, versions, owner)
    places: dict[tuple[int, int], list[str]] = defaultdict(list)
    for version_id, explanation_id in connection.execute(owned.where(explanations.c.id.in_(ids))):
        places[version_id, hour_of(explanation_id)].append(explanation_id)
    for (version_id, hour), erased in places.items():
        touched = drift_blocks.c.first_id <= max(erased), drift_blocks.c.last_id >= min(erased)
        blocks = drift_blocks.update().filter_by(version_id=version_id, hour=hour).where(*touched)
        connection.execute(blocks.values(tally=None))


def forerunners(connection: sa.Connection, version: Version, ids: Collection[str]) -> dict[str, str]:
    """Return, for those that have one, the version's previous explanation with the same prediction id."""
    own, other = explanations.c, explanations.alias().c
    # The sums keep the planners on the index of prediction ids.
    same = other.prediction_id == own.prediction_id, other.model + "" == version.model, other.version + 0 == own.version
    previous = sa.select(other.id).where(*same, other.id < own.id).order_by(other.id.desc()).limit(1)
    pairs = connection.execute(sa.select(own.id, previous.scalar_subquery()).where(own.id.in_(ids)))
    return {later: earlier for later, earlier in pairs if earlier}


def versions_explained(connection: sa.Connection, after: int | None, last: int) -> set[int]:
    """Return the versions with explanations among these entries or, without `after`, any that may be unmeasured."""
    if after is not None:
        new = sa.select(journal.c.model, journal.c.version).where(journal.c.seq > after, journal.c.seq <= last)
        named = sa.tuple_(versions.c.model, versions.c.version).in_(new.filter_by(kind="explanation"))
        return {*connection.scalars(sa.select(versions.c.id).where(named))}
    own = explanations.c.model == versions.c.model, explanations.c.version == versions.c.version
    newest = sa.select(sa.func.max(explanations.c.id)).where(*own).scalar_subquery()
    query = sa.select(versions.c.id, newest, drift_cursors.c.found_at).select_from(versions).join(version_bodies)
    rows = connection.execute(query.outerjoin(drift_cursors))
    return {key for key, made, found_at in rows if made and not (found_at and found_at > moment_of(made) + _SETTLED)}


def keep_finding(
    database: Database, version: Version, finding: DriftFinding | None, reached: int, running: set[str]
) -> None:
    """Lists show what was last found, and the journal each start and end.

    A count says nothing once it has been overtaken, or one of the `running` batches that it left out has ended.
    """
    with changing_blocks(database, version) as connection:
        before = connection.scalar(sa.select(drift_cursors.c.finding).filter_by(version_id=version.id))
        if (finding is None and before == "drifted") or running - unfinished_batches(connection, version.model):
            return
        if next_members(connection, version, reached, counted_up_to(connection, version), 1):
            return
        own = drift_cursors.update().filter_by(version_id=version.id)
        connection.execute(own.values(finding=finding, found_at=now()))
        if (before == "drifted") != (finding == "drifted"):
            alarm = {"id": new_id(now()), "version_id": version.id, "drifted": finding == "drifted"}
            connection.execute(drift_alarms.insert().values(**alarm, created_at=now()))
            enter(connection, "drift", alarm["id"])


def _sealed(version: Version, after: int, last: int) -> sa.Select[Any]:
    own = sa.select(journal.c.seq, journal.c.subject).where(journal.c.seq > after, journal.c.seq <= last)
    return own.filter_by(kind="explanation", model=version.model, version=version.version)


def _members(connection: sa.Connection, query: sa.Select[Any]) -> list[Member]:
    return [Member(row.seq, row.subject) for row in connection.execute(query)]
