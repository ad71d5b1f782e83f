"""The queue of one machine: workers take jobs straight from the table."""

import threading
from collections.abc import Callable, Mapping
from typing import get_args

import sqlalchemy as sa

from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import jobs
from treestill_service._platform.jobs.queries import Lane, queued_jobs
from treestill_service._platform.logs import log_failure

_POLL_SECONDS = 0.2


class LocalQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._looking = {lane: threading.Lock() for lane in get_args(Lane)}

    def announce(self, connection: sa.Connection, job_id: str) -> None:
        """The job's row is its announcement."""

    def repair(self) -> None:
        """No announcement can be lost."""

    def consume(self, handle: Callable[[str], None], slots: Mapping[Lane, int], stopping: threading.Event) -> None:
        threads = [
            threading.Thread(target=self._fill_slot, args=(handle, lane, stopping))
            for lane in slots
            for _ in range(slots[lane])
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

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
