"""A batch's work: cut its file into parts, and explain them. Idle workers join in, each through a share of the job."""

import contextlib
import gc
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from treestill._base import Config
from treestill_service._batches import queries as batches
from treestill_service._batches.parts import Parts
from treestill_service._batches.queries import Part, erased_ids
from treestill_service._batches.shapes import BATCH, READING_SHARE, Batch, BatchOptions, ColumnCounts
from treestill_service._journal.notary import load_key
from treestill_service._platform.database.connections import Connection
from treestill_service._platform.database.files import collect_released, release_files
from treestill_service._platform.ids import now
from treestill_service._platform.jobs import queries as jobs
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.jobs.kinds import JobKind, Outcome, through_outages
from treestill_service._platform.jobs.queries import Run
from treestill_service._platform.jobs.queue import queue_for
from treestill_service._versions.catalogue import Found, ServedVersion
from treestill_service._versions.queries.versions import load_version
from treestill_service._versions.reopening import NoHistograms, local_copy, row_counter

if TYPE_CHECKING:
    from treestill._tables import Shares

_READING, _EXPLAINING = "reading the file", "explaining the rows"
# Another worker takes about as long to start as this many parts take.
_PARTS_WORTH_SHARING = 4
_PAUSE_SECONDS = 0.1
# Long beside the start of a process and its model, which each turn costs.
_TURN_SECONDS = 30
_LOOK_SECONDS = 1
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class BatchRequest(BaseModel):
    version_id: int
    reason_codes_sha256: str | None
    stamp: dict[str, Any]
    options: BatchOptions
    score_output: int = 0  # Which of a regressor's outputs is the flat table's score.


def _work(workshop: Workshop, run: Run) -> None:
    with _explainer(workshop, run) as explainer:
        if not _read_file(workshop, run, explainer):
            return
        began = looked = time.monotonic()
        while (batch := _progress(workshop, run.job_id)).rows_left:
            workshop.report(batch.progress, _EXPLAINING)
            _offer_share(workshop, run, run.job_id)
            if part := batches.claim_part(workshop.database, run.job_id, unclaimed=False):
                _explain(workshop, run.job_id, explainer, part)
            else:
                time.sleep(_PAUSE_SECONDS)  # Another worker is committing the last part.
            if time.monotonic() < looked + _LOOK_SECONDS:
                continue
            looked = time.monotonic()
            with workshop.database.read() as connection:
                is_over = batches.is_turn_over(connection, "short", has_been_long=looked > began + _TURN_SECONDS)
            if is_over and _progress(workshop, run.job_id).rows_left:
                _hand_back(workshop, run)
                return


def _only_read(workshop: Workshop, run: Run) -> None:
    with _explainer(workshop, run) as explainer:
        _read_file(workshop, run, explainer)
    _hand_back(workshop, run)


def _hand_back(workshop: Workshop, run: Run) -> None:
    with workshop.database.write() as connection:
        if jobs.requeue(connection, run, blameless=True):
            batches.send_to_back(connection, run.job_id)
            queue_for(workshop.database).announce(connection, run.job_id)


def _read_file(workshop: Workshop, run: Run, explainer: Parts) -> bool:
    """A row can be erased from a part and not from the upload, so the upload goes as soon as there are parts."""
    if _progress(workshop, run.job_id).rows is None and not _cut_into_parts(workshop, run, explainer):
        return False
    with workshop.database.write() as connection:
        release_files(connection, run.job_id)
        has_erasures = bool(erased_ids(connection, run.job_id))
    collect_released(workshop.database)
    if has_erasures:
        workshop.database.forget_deleted()
    return True


def _commit(connection: Connection, run: Run, _made: None) -> Outcome:
    version = load_version(connection, run.request["version_id"]).version
    return Outcome(version=version, members=batches.members_of(batches.find_batch(connection, run.job_id)))


def _share_work(workshop: Workshop, run: Run) -> None:
    """A share gives its slot to any job that waits for one. The batch then offers another."""
    job_id = run.request["job_id"]
    if _is_anyone_waiting(workshop):
        return
    _offer_share(workshop, run, job_id)
    with _explainer(workshop, run) as explainer:
        while not _is_anyone_waiting(workshop):
            if (part := batches.claim_part(workshop.database, job_id, unclaimed=True)) is None:
                return
            _explain(workshop, job_id, explainer, part)
            workshop.report(_progress(workshop, job_id).progress, _EXPLAINING)


def _share_commit(_connection: Connection, _run: Run, _made: None) -> Outcome:
    return Outcome()


BATCH_KIND = JobKind(name=BATCH, lane="short", work=_work, commit=_commit, resumes=True, lighter="lower calls")
# Reads a batch's file and hands the job back, for an erasure that cannot wait for a worker.
READING_KIND = replace(BATCH_KIND, work=_only_read)
SHARE_KIND = JobKind(name="share", lane="short", work=_share_work, commit=_share_commit, resumes=True)


@contextlib.contextmanager
def _explainer(workshop: Workshop, run: Run) -> Iterator[Parts]:
    request = BatchRequest.model_validate(run.request)
    found = Found(request.version_id, request.reason_codes_sha256, True, request.stamp)
    explainer = Parts(workshop, found, request.options, run.created_by)
    # The collector would otherwise go through every module, and a part's bodies, many times for each part.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with contextlib.closing(explainer):
        yield explainer


def _cut_into_parts(workshop: Workshop, run: Run, explainer: Parts) -> bool:
    """No row is explained before the whole file is known to be readable. False means that the job was taken away."""
    from treestill._tables import Census, RowStream

    workshop.report(0, _READING)
    version, options = explainer.version, explainer.options
    reading = options.model_dump(include={"encoding", "decimal", "sheet"}, exclude_none=True)
    path, config = local_copy(workshop, run.files["data"]), Config.parse(version.stored.config | reading)
    signature, settings = version.signature, workshop.settings
    stream = RowStream(
        path,
        signature.columns,
        config,
        settings.limits,
        options.id_column,
        options.score_columns,
        signature.score_columns,
        settings.max_text_characters,
        scores_are_labels=bool(signature.score_columns) and signature.reading == "labels",
        features=version.tree.features,
    )
    size, census = explainer.rows_per_part, Census(signature.columns, version.tree.features)
    for position, part in enumerate(stream.chunks(size)):
        readable = part.take(part.readable)
        census.add(readable.columns, partial(explainer.scores_match, readable))
        content, share = part.to_bytes(), READING_SHARE * position * size / stream.count
        workshop.report(share, _READING)
        with workshop.database.write() as connection:
            if not jobs.beat(connection, run, share, _READING):
                return False
            if position == 0:
                batches.delete_parts(connection, run.job_id)  # Those of an earlier attempt.
            batches.insert_part(connection, run.job_id, position, content)
    path.unlink()
    excesses = census.excesses(partial(_usual_shares, workshop, version), options.accept_columns or ())
    with workshop.database.write() as connection:
        if not jobs.beat(connection, run, READING_SHARE, _EXPLAINING):
            return False
        # The count of rows is what lets any attempt go on to explain them.
        read: dict[str, Any] = {"rows": None if excesses else stream.count, "warnings": stream.warnings}
        read["read_at"] = now()
        read["columns"] = [ColumnCounts(**counts) for counts in census.by_column()]
        batches.update_batch(connection, run.job_id, batches.find_batch(connection, run.job_id).model_copy(update=read))
    if excesses:
        raise census.refusal(excesses)
    return True


def _usual_shares(workshop: Workshop, version: ServedVersion) -> "Shares | None":
    from treestill._drift import usual_shares

    with contextlib.suppress(NoHistograms):
        return usual_shares(row_counter(workshop, version.stored).histograms, version.tree)
    return None


def _explain(workshop: Workshop, job_id: str, explainer: Parts, part: Part) -> None:
    result, key = explainer.explain(part.rows), load_key(workshop.settings, workshop.database)
    through_outages(partial(batches.store_part, workshop.database, job_id, part.position, result, key))


def _offer_share(workshop: Workshop, run: Run, job_id: str) -> None:
    """One share at a time waits in the queue, so the batch spreads over as many workers as are idle."""
    with workshop.database.read() as connection:
        if not batches.could_use_a_share(connection, job_id, _PARTS_WORTH_SHARING):
            return
    request = run.request | {"job_id": job_id}
    columns = {"created_by": run.created_by, "request_id": run.request_id, "parent_id": job_id}
    with workshop.database.write() as connection:
        share = jobs.insert_job(connection, SHARE_KIND.name, SHARE_KIND.lane, run.model, request, {}, **columns)
        queue_for(workshop.database).announce(connection, share.id)


def _is_anyone_waiting(workshop: Workshop) -> bool:
    with workshop.database.read() as connection:
        return batches.is_anyone_waiting(connection, SHARE_KIND.lane)


def _progress(workshop: Workshop, job_id: str) -> Batch:
    with workshop.database.read() as connection:
        return batches.find_batch(connection, job_id)
