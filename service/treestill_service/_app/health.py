"""Liveness, readiness and metrics."""

import asyncio
from typing import Literal, get_args

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from typing_extensions import TypedDict

from treestill_service._journal.queries.tree import count_unsigned
from treestill_service._platform import metrics
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.routing import answers_with, service_of
from treestill_service._platform.ids import now
from treestill_service._platform.jobs.queries import Status, count_jobs, oldest_queued_at
from treestill_service._platform.problems import Problem
from treestill_service._platform.scratch import free_bytes, full_disks

router = APIRouter(tags=["health"], generate_unique_id_function=lambda route: route.name)

_PATIENCE_SECONDS = 4


class Health(TypedDict):
    status: Literal["ok"]


@router.get("/healthz")
async def check_liveness() -> Health:
    """Answers as long as the process runs. It needs no key."""
    return {"status": "ok"}


@router.get("/readyz", responses=problems(503))
async def check_readiness(request: Request) -> Health:
    """Answers 200 when the database does and the server is not shutting down. It needs no key."""
    runtime = service_of(request)
    if runtime.stopping.is_set():
        raise Problem(503, "shutting_down", "The server is shutting down.")
    if runtime.database.doubt:
        raise Problem(503, "database_unavailable", "The database has left a query unanswered.")
    try:
        await asyncio.wait_for(asyncio.to_thread(_require_writable, runtime.database), _PATIENCE_SECONDS)
    except TimeoutError:
        raise Problem(503, "database_unavailable", "The database is too slow to answer.") from None
    return {"status": "ok"}


@router.get(
    "/metrics",
    response_class=Response,
    responses=answers_with("text/plain") | problems(401, 403, 503),
)
def get_metrics(request: Request, _: MayRead) -> Response:
    """Prometheus metrics."""
    database = service_of(request).database
    for disk, free in free_bytes(database.file).items():
        metrics.FREE_BYTES.labels(disk).set(free)
    try:
        _measure_queue(database)
        database.ping()
        metrics.DATABASE_UP.set(1)
    except DatabaseError:
        metrics.DATABASE_UP.set(0)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


def _require_writable(database: Database) -> None:
    database.ping()
    if "database" in full_disks(database.file):
        raise Problem(503, "storage_full", "The database's disk is full, so nothing can be stored. Free space.")


def _measure_queue(database: Database) -> None:
    with database.read() as connection:
        counts = count_jobs(connection)
        metrics.UNSIGNED_ENTRIES.set(count_unsigned(connection))
        oldest = oldest_queued_at(connection)
    for status in get_args(Status):
        metrics.JOBS.labels(status).set(counts.get(status, 0))
    metrics.OLDEST_QUEUED_SECONDS.set((now() - oldest).total_seconds() if oldest else 0)
