"""Counts a version's stored explanations for drift, each once. It runs in a child."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treestill._base import DataError
from treestill._blackbox import Signature
from treestill._drift import RowCounter, Tally
from treestill._tables import InstanceReader, Instances
from treestill_service._batches.queries import batches_between
from treestill_service._drift import queries as store
from treestill_service._drift.queries import Block, Member
from treestill_service._drift.shapes import Selection
from treestill_service._explanations.queries.stored import decisions_of
from treestill_service._journal.queries.entries import journal_size
from treestill_service._platform.database.connections import Connection
from treestill_service._platform.ids import hour_of, id_after, position_in
from treestill_service._platform.jobs.children import Workshop
from treestill_service._versions.queries.versions import Version

_READ_AT_ONCE = 2_000
# Drift is dated to a block, so one that is full enough ends with its request.
_FULL_ENOUGH, _BLOCK_SIZE = 100, 500


@dataclass(frozen=True)
class Counted:
    """`pending` explanations must still be counted before `blocks` are whole. They end at the entry `reached`."""

    blocks: list[Block]
    pending: int
    reached: int


class ExplanationCounter:
    """Reads about `budget` explanations at most. What it has counted is kept, so the next one goes on from there."""

    def __init__(self, workshop: Workshop, version: Version, counter: RowCounter, budget: float) -> None:
        self._database, self._version, self._counter, self._budget = workshop.database, version, counter, budget
        signature = Signature.model_validate(version.signature)
        self._reader = InstanceReader(signature.columns, workshop.settings.limits)
        self._no_answer = {"output": [np.nan] * len(signature.output_names)}

    def count(self, selection: Selection) -> Counted:
        """Count all that was sealed before this call."""
        with self._database.read() as connection:
            sealed = journal_size(connection)
        while self._budget > 0 and self._advance(sealed):
            pass
        with self._database.snapshot() as connection:
            blocks = store.blocks_touching(connection, self._version, selection)
            reached = store.counted_up_to(connection, self._version)
            # They are counted in order, so those of other times stand in the way.
            is_behind = store.count_members(connection, self._version, reached, sealed, selection)
            pending = is_behind and store.count_members(connection, self._version, reached, sealed, Selection())
        ready = []
        for block in blocks:
            if not block.is_within(selection):  # Such a count is not kept, so it cannot be left to the next request.
                ready.append(self._part_of(block, selection))
            elif block.tally is not None:
                ready.append(block)
            elif self._budget > 0:
                ready.append(self._refill(block))
            else:
                pending += block.size
        return Counted(ready, pending, reached)

    def _advance(self, sealed: int) -> bool:
        """Count the next explanations, and say whether there may be more."""
        with self._database.read() as connection:
            start = store.counted_up_to(connection, self._version)
            members = store.next_members(connection, self._version, start, sealed, _READ_AT_ONCE)
            batches = batches_between(connection, self._version.model, [member.id for member in members])
        if start >= sealed:
            return False
        runs: list[list[Member]] = []
        for member in members:
            if not runs or _ends_before(runs[-1], member, batches):
                runs.append([])
            runs[-1].append(member)
        made = [*map(self._block_of, runs)]
        with store.changing_blocks(self._database, self._version) as connection:
            if store.counted_up_to(connection, self._version) == start:  # Otherwise another counter was quicker.
                for block, read in made:
                    is_stale = store.any_erased(connection, read)
                    self._append(connection, replace(block, tally=None) if is_stale else block)
                reached = members[-1].seq if len(members) == _READ_AT_ONCE else sealed
                store.move_cursor(connection, self._version, reached)
        return True

    def _append(self, connection: Connection, block: Block) -> None:
        """Add to the hour's last block if there is room, so that frequent requests do not make many small ones."""
        last = store.last_block(connection, self._version, block.hour)
        if last and last.tally is not None and block.tally is not None and self._may_join(connection, last, block):
            block = replace(
                block,
                first_seq=last.first_seq,
                first_id=min(last.first_id, block.first_id),
                last_id=max(last.last_id, block.last_id),
                size=last.size + block.size,
                left_out=last.left_out + block.left_out,
                tally=Tally.total(map(Tally.from_bytes, (last.tally, block.tally))).to_bytes(),
            )
        store.save_block(connection, self._version, block)

    def _may_join(self, connection: Connection, last: Block, block: Block) -> bool:
        if _is_full_enough(last.size, last.last_id) or block.size >= _FULL_ENOUGH:
            return False
        return not any(batches_between(connection, self._version.model, [one.last_id]) for one in (last, block))

    def _refill(self, stale: Block) -> Block:
        block, read = self._block_of(self._members_of(stale))
        with store.changing_blocks(self._database, self._version) as connection:
            if not store.any_erased(connection, read):
                store.refill_block(connection, self._version, block)
        return block

    def _part_of(self, block: Block, selection: Selection) -> Block:
        low, high = store.id_range(selection)
        members = [member for member in self._members_of(block) if low <= member.id < high]
        return self._block_of(members)[0] if members else replace(block, size=0, left_out=0, tally=b"")

    def _members_of(self, block: Block) -> list[Member]:
        with self._database.read() as connection:
            return store.members_of(connection, self._version, block)

    def _block_of(self, members: list[Member]) -> tuple[Block, list[str]]:
        """Return the block, and the ids of those members that had not been erased."""
        seqs, ids = zip(*members, strict=True)
        self._budget -= len(ids)
        with self._database.read() as connection:
            bodies = decisions_of(connection, ids)
            forerunners = store.forerunners(connection, self._version, ids)
            earlier = decisions_of(connection, set(forerunners.values())) if forerunners else {}
        rows = []
        for own, body in bodies.items():
            row, sent_before = self._row_of(body), earlier.get(forerunners.get(own, ""))
            was = sent_before and self._row_of(sent_before)
            if row and not (was and repr(was[0]) == repr(row[0])):  # As text, a missing number equals itself.
                rows.append(row)
        tally = Tally.total([])
        if rows:
            cells, outputs = zip(*rows, strict=True)
            tally = self._counter.count(Instances(cells, self._reader).columns, np.array(outputs))
        block = Block(
            hour=hour_of(ids[0]),
            first_seq=min(seqs),
            last_seq=max(seqs),
            first_id=min(ids),
            last_id=max(ids),
            size=len(ids),
            left_out=len(bodies) - len(rows),
            tally=tally.to_bytes(),
        )
        return block, list(bodies)

    def _row_of(self, stored: dict[str, Any]) -> tuple[Any, list[float]] | None:
        """Return the row and its output, unless it was no new decision of its time. Damage must not stop the count."""
        with contextlib.suppress(DataError, ValueError, LookupError, TypeError, AttributeError):
            is_what_if = (stored.get("metadata") or {}).get("what_if") in (True, "true")
            if not (stored.get("retrospective") or stored.get("supersedes") or is_what_if):
                answer = stored.get("black_box") or stored.get("production") or self._no_answer
                return self._reader.read([stored["instance"]]).cells[0], answer["output"]
        return None


def _ends_before(block: list[Member], member: Member, batches: Collection[str]) -> bool:
    """`batches` has the first id of each part of a batch, which shares no block."""
    last, request = id_after(block[-1].id, 0), id_after(member.id, 0)
    if last == request:
        return len(block) >= _BLOCK_SIZE
    is_batch = last in batches or request in batches
    return is_batch or _is_full_enough(len(block), block[-1].id) or hour_of(last) != hour_of(request)


def _is_full_enough(size: int, last_id: str) -> bool:
    """The last few rows of a large request get no company either, as they are judged with the rest of it."""
    return max(size, position_in(last_id)) >= _FULL_ENOUGH
