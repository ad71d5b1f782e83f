"""What the two deployments do differently: how a queued job reaches a worker.

A job's own row is the truth about it. A queue only delivers ids, and delivering one twice is harmless.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Protocol

import sqlalchemy as sa

from treestill_service._platform.database.connections import Database
from treestill_service._platform.jobs.queries import Lane


class Queue(Protocol):
    def announce(self, connection: sa.Connection, job_id: str) -> None:
        """Within the transaction that queues a job, arrange for its delivery."""

    def repair(self) -> None:
        """Arrange delivery of any queued job whose announcement was lost."""

    def consume(self, handle: Callable[[str], None], slots: Mapping[Lane, int], stopping: threading.Event) -> None:
        """Call `handle` with job ids, in each lane's `slots`, until `stopping` is set and every call has returned."""


def queue_for(database: Database) -> Queue:
    if database.is_postgres:
        from treestill_service._platform.jobs.queue.postgres import ProcrastinateQueue

        return ProcrastinateQueue(database)
    from treestill_service._platform.jobs.queue.local import LocalQueue

    return LocalQueue(database)
