"""How a queued job reaches a worker, which is all that the two deployments do differently.

A job's own row is the truth about it. A queue only delivers ids, and delivering one twice is harmless.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import sqlalchemy as sa

from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import jobs
from treestill_service._platform.jobs.queries import Lane, queued_jobs
from treestill_service._platform.logs import log_failure

_POLL_SECONDS = 0.2


class Queue:
    """That of one machine: workers take jobs straight from the table, so a job's row is its announcement."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._looking = {lane: threading.Lock() for lane in get_args(Lane)}

    def announce(self, connection: sa.Connection, job_id: str) -> None:
        """Within the transaction that queues a job, arrange for its delivery."""

    def repair(self) -> None:
        """Arrange delivery of any queued job whose announcement was lost."""

    def consume(self, handle: Callable[[str], None], slots: Mapping[Lane, int], stopping: threading.Event) -> None:
        """Call `handle` with job ids, in each lane's `slots`, until `stopping` is set and every call has returned."""
        lanes = [lane for lane in slots for _ in range(slots[lane])]
        with ThreadPoolExecutor(len(lanes), thread_name_prefix="job") as threads:
            list(threads.map(lambda lane: self._fill_slot(handle, lane, stopping), lanes))

    def _fill_slot(self, handle: Callable[[str], None], lane: Lane, stopping: threading.Event) -> None:
        first = queued_jobs().filter_by(lane=lane).limit(1)
        if lane == "short":  # A batch that has had its turn goes to the back, as it does in Procrastinate's queue.
            first = first.order_by(None).order_by(sa.func.coalesce(jobs.c.started_at, jobs.c.created_at), jobs.c.id)
        while not stopping.is_set():
            try:
                with self._looking[lane]:  # Idle slots take turns, so that more of them cost no more.
                    with self._database.read() as connection:
                        job_id = connection.scalar(first)
                    if job_id is None:
                        stopping.wait(_POLL_SECONDS)
                        continue
                handle(job_id)
            except Exception as error:
                log_failure("worker_interrupted", error)
                stopping.wait(2)


def queue_for(database: Database) -> Queue:
    if not database.is_postgres:
        return Queue(database)
    from treestill_service._platform.jobs.queue.postgres import ProcrastinateQueue

    return ProcrastinateQueue(database)
