"""The queue of several machines: Procrastinate delivers job ids through Postgres."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import procrastinate
import sqlalchemy as sa
from procrastinate.jobs import Status

from treestill_service._logs import log
from treestill_service._storage.database import Database
from treestill_service._storage.jobs import queued_jobs
from treestill_service._storage.tables import jobs

_TASK = "distil"
_HEARTBEAT_SECONDS = 5
_STALLED_SECONDS = 60
_RECONNECT_SECONDS = 1
_WATCH_SECONDS = 0.5

_UNDELIVERED = sa.text(
    "NOT EXISTS (SELECT 1 FROM procrastinate_jobs AS delivery "
    "WHERE delivery.status = 'todo' AND delivery.args ->> 'job_id' = jobs.id)"
)


class ProcrastinateQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._libpq_options = database.url.translate_connect_args(username="user", database="dbname")
        self._libpq_options.update(database.url.query)
        # Never opened: it writes through the connection of the caller's transaction.
        self._announcer = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())

    def announce(self, connection: sa.Connection, job_id: str) -> None:
        self._announcer.configure_task(_TASK, connection=connection.connection.driver_connection).defer(job_id=job_id)

    def repair(self) -> None:
        with self._database.write() as connection:
            lost = queued_jobs().where(_UNDELIVERED).with_for_update(of=jobs, skip_locked=True)
            for job_id in connection.scalars(lost).all():
                self.announce(connection, job_id)

    def consume(self, handle: Callable[[str], None], slots: int, stopping: threading.Event) -> None:
        # The slots outlast each connection, so that an outage neither ends a job nor adds to their number.
        with ThreadPoolExecutor(slots, thread_name_prefix="job") as threads:

            async def deliver(job_id: str) -> None:
                await asyncio.wrap_future(threads.submit(handle, job_id))

            while not stopping.is_set():
                # Procrastinate's worker returns, or raises, when it loses the database.
                with contextlib.suppress(Exception):
                    asyncio.run(self._work(deliver, slots, stopping))
                if not stopping.wait(_RECONNECT_SECONDS):
                    log.warning("worker_reconnecting")

    async def _work(self, deliver: Callable[..., Any], slots: int, stopping: threading.Event) -> None:
        connector = procrastinate.PsycopgConnector(kwargs=self._libpq_options, min_size=1, max_size=2, timeout=2)
        app = procrastinate.App(connector=connector)
        app.task(name=_TASK)(deliver)
        # Opening the pool would wait half a minute for a database that is down; this fails at once.
        self._database.ping()
        async with app.open_async():
            worker = asyncio.create_task(
                app.run_worker_async(
                    concurrency=slots,
                    install_signal_handlers=False,
                    shutdown_graceful_timeout=0,
                    delete_jobs="always",
                    fetch_job_polling_interval=2,
                    update_heartbeat_interval=_HEARTBEAT_SECONDS,
                    stalled_worker_timeout=_STALLED_SECONDS,
                )
            )
            sweeper = asyncio.create_task(_discard_stalled_deliveries(app))
            # An outage can also end the worker's listener and heartbeat unnoticed, so any outage gets a new worker.
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                while not (stopping.is_set() or worker.done()):
                    await asyncio.to_thread(self._database.ping)
                    await asyncio.wait([worker], timeout=_WATCH_SECONDS)
            worker.cancel()
            sweeper.cancel()
            await asyncio.gather(worker, sweeper, return_exceptions=True)


async def _discard_stalled_deliveries(app: procrastinate.App) -> None:
    """Tidy up after dead workers. Their jobs have been announced anew, by the housekeeper."""
    while True:
        with contextlib.suppress(procrastinate.exceptions.ConnectorException):
            for delivery in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=_STALLED_SECONDS):
                await app.job_manager.finish_job(delivery, Status.FAILED, delete_job=True)
        await asyncio.sleep(_STALLED_SECONDS)
