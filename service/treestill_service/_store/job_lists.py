"""Finding, listing and counting jobs."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from treestill_service._base.documents import Job
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._store.columns import visible_to
from treestill_service._store.jobs import IS_SHOWN, UNFINISHED, Run, Status, job_document
from treestill_service._store.paging import Part, Window
from treestill_service._store.tables import idempotency_keys, jobs, version_bodies, versions

_LATEST_FRUITLESS = 5
_IS_KEPT = sa.exists().where(
    versions.c.model == jobs.c.model, versions.c.version == jobs.c.version, versions.c.id == version_bodies.c.version_id
)


def find_job(connection: sa.Connection, principal: Principal, job_id: str) -> Job:
    row = connection.execute(_select(principal, id=job_id)).first()
    if row is None:
        raise Problem(404, "job_not_found", f"There is no job '{job_id:.60}'. GET /v1/jobs lists them.")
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


def job_sent_with(connection: sa.Connection, principal: Principal, key: str) -> Job | None:
    """Return the job that the principal's idempotency key has made."""
    query = sa.select(idempotency_keys.c.result).filter_by(owner=principal.name or "", key=key)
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
    filters = {name: value for name, value in only.items() if value is not None}
    return (
        sa.select(jobs, _IS_KEPT.label("is_kept"))
        .filter_by(**filters)
        .where(IS_SHOWN, visible_to(principal, jobs.c.model))
    )
