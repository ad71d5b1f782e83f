"""The queue of several machines: Procrastinate delivers job ids through Postgres."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import procrastinate
import psycopg
import sqlalchemy as sa
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status

from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.deadlines import BriefAsyncConnection
from treestill_service._platform.database.postgres import ON_THE_PRIMARY, is_pooled, state_isolation
from treestill_service._platform.database.tables import jobs
from treestill_service._platform.jobs.queries import Lane, queued_jobs
from treestill_service._platform.jobs.queue import Queue
from treestill_service._platform.logs import log, log_failure

_TASK = "run_job"
_HEARTBEAT_SECONDS = 5
_STALLED_SECONDS = 60
_RECONNECT_SECONDS = 1
_WATCH_SECONDS = 0.5
_POLL_SECONDS, _POLL_SECONDS_UNNOTIFIED = 2, 0.5

_UNDELIVERED = sa.text(
    "NOT EXISTS (SELECT 1 FROM procrastinate_jobs AS delivery "
    "WHERE delivery.status = 'todo' AND delivery.args ->> 'job_id' = jobs.id)"
)


class ProcrastinateQueue(Queue):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        # Never opened: it writes through the connection of the caller's transaction.
        self._announcer = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())

    def announce(self, connection: sa.Connection, job_id: str) -> None:
        lane = connection.scalar(sa.select(jobs.c.lane).where(jobs.c.id == job_id))
        driver = connection.connection.driver_connection
        try:
            self._announcer.configure_task(_TASK, queue=lane, connection=driver).defer(job_id=job_id)
        except ConnectorException as error:
            raise error.__cause__ or error from None  # The driver's error tells an outage from a full disk.

    def repair(self) -> None:
        with self._database.write() as connection:
            lost = queued_jobs().where(_UNDELIVERED).with_for_update(of=jobs, skip_locked=True)
            for job_id in connection.scalars(lost).all():
                self.announce(connection, job_id)

    def consume(self, handle: Callable[[str], None], slots: Mapping[Lane, int], stopping: threading.Event) -> None:
        with ThreadPoolExecutor(len(slots), thread_name_prefix="lane") as threads:
            list(threads.map(lambda lane: self._consume_lane(handle, lane, slots[lane], stopping), slots))

    def _consume_lane(self, handle: Callable[[str], None], lane: Lane, slots: int, stopping: threading.Event) -> None:
        # The slots outlast each connection, so that an outage neither ends a job nor adds to their number.
        with ThreadPoolExecutor(slots, thread_name_prefix="job") as threads:

            async def deliver(job_id: str) -> None:
                await asyncio.wrap_future(threads.submit(handle, job_id))

            while not stopping.is_set():
                cause = None
                try:
                    asyncio.run(self._work(deliver, lane, slots, stopping))
                except (sa.exc.SQLAlchemyError, psycopg.Error, ConnectorException) as error:
                    cause = type(error).__name__
                except Exception as error:
                    log_failure("worker_interrupted", error)
                if not stopping.wait(_RECONNECT_SECONDS):
                    log.warning("worker_reconnecting", lane=lane, error=cause)

    async def _work(self, deliver: Callable[..., Any], lane: Lane, slots: int, stopping: threading.Event) -> None:
        """Take deliveries until `stopping` is set. Raises, or returns early, when it loses the database."""
        # Opening the pool would wait half a minute for a database that is down; this fails at once.
        self._database.ping()
        with self._database.read() as connection:
            has_pooler = is_pooled(connection)
        # Behind a pooler, neither a prepared statement nor a LISTEN outlasts its transaction.
        options = ({"prepare_threshold": None} if has_pooler else ON_THE_PRIMARY) | self._database.libpq_options
        connector = procrastinate.PsycopgConnector(
            connection_class=BriefAsyncConnection,
            kwargs=options,
            configure=state_isolation,
            min_size=1,
            max_size=2,
            timeout=2,
        )
        app = procrastinate.App(connector=connector)
        app.task(name=_TASK)(deliver)
        try:
            async with app.open_async():
                await _discard_stalled_deliveries(app)
                worker = asyncio.create_task(
                    app.run_worker_async(
                        queues=[lane],
                        concurrency=slots,
                        install_signal_handlers=False,
                        shutdown_graceful_timeout=0,
                        delete_jobs="always",
                        listen_notify=not has_pooler,
                        fetch_job_polling_interval=_POLL_SECONDS_UNNOTIFIED if has_pooler else _POLL_SECONDS,
                        update_heartbeat_interval=_HEARTBEAT_SECONDS,
                        stalled_worker_timeout=_STALLED_SECONDS,
                    )
                )
                try:
                    await self._watch(app, worker, stopping)
                finally:
                    await _end_tasks({worker})
        finally:
            await _end_tasks(asyncio.all_tasks() - {asyncio.current_task()})

    async def _watch(self, app: procrastinate.App, worker: asyncio.Task[None], stopping: threading.Event) -> None:
        """An outage can also end the worker's listener and heartbeat unnoticed, so any outage gets a new worker."""
        tidied_at = time.monotonic()
        while not stopping.is_set():
            await asyncio.to_thread(self._database.ping)
            await asyncio.wait([worker], timeout=_WATCH_SECONDS)
            if worker.done():
                return worker.result()
            if time.monotonic() > tidied_at + _STALLED_SECONDS:
                await _discard_stalled_deliveries(app)
                tidied_at = time.monotonic()
        return None


async def _end_tasks(tasks: set[Any]) -> None:
    """Cancel until they end. Before Python 3.12, one that is just being handed a pooled connection loses its cancel."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=_WATCH_SECONDS)
    await asyncio.gather(*tasks, return_exceptions=True)


async def _discard_stalled_deliveries(app: procrastinate.App) -> None:
    """Tidy up after dead workers. Their jobs have been announced anew, by the housekeeper."""
    for delivery in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=_STALLED_SECONDS):
        with contextlib.suppress(ConnectorException):  # Another worker was quicker.
            await app.job_manager.finish_job(delivery, Status.FAILED, delete_job=True)
