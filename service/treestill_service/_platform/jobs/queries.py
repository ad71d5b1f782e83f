"""A job's row. Every change names the states it may start from, so a job that runs twice ends once."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from treestill_service._batches.shapes import BATCH
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.columns import visible_to
from treestill_service._platform.database.connections import take_turn
from treestill_service._platform.database.files import release_files
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import (
    api_keys,
    batch_erasures,
    batch_parts,
    idempotency_keys,
    job_files,
    jobs,
    version_bodies,
    versions,
)
from treestill_service._platform.ids import new_id, new_id_above, now
from treestill_service._platform.jobs.shapes import Job, JobError
from treestill_service._platform.problems import Problem

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
# Each lane has slots of its own, so that short work never waits behind long.
Lane = Literal["long", "short"]
Role = Literal["model", "data", "evaluation"]
IS_SHOWN = jobs.c.parent_id.is_(None)
_LATEST_FRUITLESS = 5
_IS_KEPT = sa.exists().where(
    versions.c.model == jobs.c.model, versions.c.version == jobs.c.version, versions.c.id == version_bodies.c.version_id
)


UNFINISHED: tuple[Status, ...] = ("queued", "running")
ROLES: tuple[Role, ...] = ("model", "data", "evaluation")


class Pulse(NamedTuple):
    """A running job's last sign of life."""

    job_id: str
    lease: str
    beats: int

    @property
    def is_current(self) -> sa.ColumnElement[bool]:
        return sa.and_(jobs.c.id == self.job_id, jobs.c.lease == self.lease, jobs.c.beats == self.beats)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One attempt at a job. It may change the job for as long as the job's lease is its own."""

    job_id: str
    kind: str
    lease: str
    attempt: int
    tries: int  # The attempts since the last that stored any work.
    model: str
    request: dict[str, Any]
    files: dict[Role, str]
    created_by: str | None
    request_id: str | None

    @property
    def is_current(self) -> sa.ColumnElement[bool]:
        return sa.and_(jobs.c.id == self.job_id, jobs.c.status == "running", jobs.c.lease == self.lease)


def insert_job(
    connection: sa.Connection,
    kind: str,
    lane: Lane,
    model: str,
    request: dict[str, Any],
    files: dict[Role, str],
    *,
    created_by: str | None,
    request_id: str | None,
    **columns: Any,
) -> Job:
    """Under `hold_submissions`, ids rise in the order of submission, whatever the clocks say."""
    moment = now()
    insertion = jobs.insert().values(
        id=new_id_above(connection.scalar(sa.select(sa.func.max(jobs.c.id))), moment),
        kind=kind,
        lane=lane,
        model=model,
        status="queued",
        progress=0,
        request=request,
        attempts=0,
        beats=0,
        request_id=request_id,
        created_at=moment,
        created_by=created_by,
        **columns,
    )
    job = job_document(connection.execute(insertion.returning(jobs)).one())
    for role, sha256 in files.items():
        connection.execute(job_files.insert().values(job_id=job.id, role=role, sha256=sha256))
    return job


def files_of(connection: sa.Connection, job_id: str) -> dict[Role, str]:
    query = sa.select(job_files.c.role, job_files.c.sha256).where(job_files.c.job_id == job_id)
    return dict(connection.execute(query).all())


def job_document(row: sa.Row[Any]) -> Job:
    """A job's `outcome` adds members to its document."""
    return Job.model_validate(row._asdict() | (row.outcome or {}))


def hold_submissions(connection: sa.Connection) -> None:
    """Let no other job be queued until this transaction ends."""
    take_turn(connection, b"ts-queue")


def running_pulses(connection: sa.Connection) -> list[Pulse]:
    query = sa.select(jobs.c.id, jobs.c.lease, jobs.c.beats).where(jobs.c.status == "running")
    return [Pulse(*row) for row in connection.execute(query)]


def refuse_if_full(connection: sa.Connection, limit: int) -> None:
    if connection.scalar(queued_jobs().where(IS_SHOWN).offset(limit - 1).limit(1)) is not None:
        raise Problem(429, "queue_full", f"The queue is full, at {limit} waiting. Try again later, or add workers.")


def queued_jobs() -> sa.Select[Any]:
    """Select the ids of the jobs that wait, oldest first."""
    return sa.select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.id)


def claim_job(connection: sa.Connection, job_id: str) -> Run | None:
    """Start a run, unless the job has been cancelled or another worker has it."""
    moment = now()
    claim = jobs.update().where(jobs.c.id == job_id, jobs.c.status == "queued").returning(jobs)
    job = connection.execute(
        claim.values(status="running", lease=new_id(moment), attempts=jobs.c.attempts + 1, started_at=moment)
    ).first()
    if job is None:
        return None
    return Run(
        job_id=job.id,
        kind=job.kind,
        lease=job.lease,
        attempt=job.attempts,
        tries=job.attempts - (job.last_fruitful_attempt or 0),
        model=job.model,
        request=job.request,
        files=files_of(connection, job.id),
        created_by=job.created_by,
        request_id=job.request_id,
    )


def beat(connection: sa.Connection, run: Run, progress: float, stage: str) -> bool:
    """Record that the run lives, and how far it is. False means that it must stop."""
    furthest = sa.case((jobs.c.progress > progress, jobs.c.progress), else_=progress)
    return _change(connection, run.is_current, progress=furthest, stage=stage, beats=jobs.c.beats + 1)


def succeed(connection: sa.Connection, run: Run, version: int | None, outcome: dict[str, Any]) -> bool:
    return _finish(connection, run.is_current, "succeeded", progress=1, version=version, outcome=outcome)


def fail(connection: sa.Connection, run: Run, problem: Problem, *, started: bool = True) -> bool:
    """End a job with its error. A run that never `started` is not counted as an attempt."""
    error = {"code": problem.code, "detail": problem.detail}
    error |= {key: value for key, value in problem.extra.items() if key in JobError.model_fields}
    return _finish(connection, run.is_current, "failed", error=error, attempts=run.attempt - (not started))


def cancel(connection: sa.Connection, job_id: str, cancelled_by: str | None) -> bool:
    unfinished = sa.and_(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
    return _finish(connection, unfinished, "cancelled", cancelled_by=cancelled_by)


def requeue(connection: sa.Connection, run: Run | Pulse, *, blameless: bool) -> bool:
    """Take a running job from its run. A `blameless` attempt does not count towards the cap."""
    return _change(
        connection,
        sa.and_(run.is_current, jobs.c.status == "running"),
        status="queued",
        lease=None,
        progress=sa.case((jobs.c.last_fruitful_attempt.is_(None), 0), else_=jobs.c.progress),
        stage=None,
        attempts=jobs.c.attempts - int(blameless),
    )


def _finish(connection: sa.Connection, which: sa.ColumnElement[bool], status: Status, **values: Any) -> bool:
    """A batch takes its shares, its upload and its waiting rows with it."""
    ending = jobs.update().values(lease=None, stage=None, finished_at=now())
    job = connection.execute(
        ending.where(which).values(status=status, **values).returning(jobs.c.id, jobs.c.kind)
    ).first()
    if job is not None and job.kind == BATCH:
        release_files(connection, job.id)
        for table in (batch_parts, batch_erasures):
            connection.execute(table.delete().where(table.c.job_id == job.id))
        shares = sa.and_(jobs.c.parent_id == job.id, jobs.c.status.in_(UNFINISHED))
        connection.execute(ending.where(shares).values(status="cancelled"))
    return job is not None


def _change(connection: sa.Connection, which: sa.ColumnElement[bool], **values: Any) -> bool:
    return connection.execute(jobs.update().where(which).values(**values)).rowcount > 0


def find_job(connection: sa.Connection, principal: Principal, job_id: str) -> Job:
    row = connection.execute(_select(principal, id=job_id)).first()
    if row is None:
        raise Problem(404, "job_not_found", f"There is no job '{job_id:.60}'.", cure="GET /v1/jobs lists them.")
    return _document(row)


def list_jobs(connection: sa.Connection, principal: Principal, window: Window, **only: str | None) -> Part[Job]:
    return window.fetch(connection, _select(principal, **only), jobs.c.id, _document, descending=True)


def open_jobs(connection: sa.Connection, principal: Principal, model: str | None = None) -> list[Job]:
    """Return every unfinished job, and then the latest that failed or were cancelled, whatever has succeeded since."""
    shown = _select(principal, model=model).order_by(jobs.c.id.desc())
    unfinished = shown.where(jobs.c.status.in_(UNFINISHED))
    fruitless = shown.where(jobs.c.status.in_(("failed", "cancelled"))).limit(_LATEST_FRUITLESS)
    # One may end between the two queries.
    found = {row.id: row for query in (unfinished, fruitless) for row in connection.execute(query)}
    return [_document(row) for row in found.values()]


def is_submitter(connection: sa.Connection, principal: Principal, job_id: str) -> bool:
    """A server without keys cannot tell."""
    sender = sa.select(jobs.c.created_by, jobs.c.person, api_keys.c.selves).where(jobs.c.id == job_id)
    its_key = sa.and_(jobs.c.person.is_(None), api_keys.c.name == jobs.c.created_by)
    name, person, holder = connection.execute(sender.outerjoin_from(jobs, api_keys, its_key)).one()
    submitter = Principal(name=name, person=person, holder=frozenset(holder or ()), grants=())
    return not submitter.selves.isdisjoint(principal.selves)


def job_sent_with(connection: sa.Connection, principal: Principal, key: str) -> Job | None:
    """Return the job that the principal's idempotency key has made."""
    stored = hashlib.sha256(key.encode()).hexdigest()
    query = sa.select(idempotency_keys.c.result).filter_by(owner=principal.identity or "", key=stored)
    ids = (connection.scalar(query) or {}).get("ids", [])
    row = connection.execute(_select(principal).where(jobs.c.id.in_(ids))).first()
    return None if row is None else _document(row)


def submitted_config(connection: sa.Connection, job_id: str) -> dict[str, Any]:
    return dict((connection.scalar(sa.select(jobs.c.request).filter_by(id=job_id)) or {}).get("config", {}))


def later_outcomes(connection: sa.Connection, run: Run) -> list[dict[str, Any]]:
    """Return the outcomes of the model's jobs that were submitted after this one."""
    later = sa.select(jobs.c.outcome).where(jobs.c.model == run.model, jobs.c.id > run.job_id)
    return [outcome for outcome in connection.scalars(later) if outcome]


def count_jobs(connection: sa.Connection) -> dict[Status, int]:
    return dict(
        connection.execute(sa.select(jobs.c.status, sa.func.count()).where(IS_SHOWN).group_by(jobs.c.status)).all()
    )


def oldest_queued_at(connection: sa.Connection) -> datetime | None:
    return connection.scalar(sa.select(sa.func.min(jobs.c.created_at)).where(jobs.c.status == "queued", IS_SHOWN))


def _document(row: sa.Row[Any]) -> Job:
    """A gate's details from an earlier release can quote the table, so they go with their version."""
    job = job_document(row)
    if job.gate and not row.is_kept:
        for check in job.gate.checks:
            check["detail"] = "The version has been withdrawn."
    return job


def _select(principal: Principal, **only: str | None) -> sa.Select[Any]:
    shown = sa.select(jobs, _IS_KEPT.label("is_kept")).where(IS_SHOWN, visible_to(principal, jobs.c.model))
    return shown.filter_by(**{name: value for name, value in only.items() if value is not None})
