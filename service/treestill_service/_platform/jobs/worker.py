"""Takes jobs from the queue and watches over each: its progress, its time limit, its cancellation and its crashes."""

import contextlib
import math
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import structlog

from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.jobs import queries as jobs
from treestill_service._platform.jobs.children import Child, ChildDied
from treestill_service._platform.jobs.kinds import PUBLISHING, JobKind, run_job
from treestill_service._platform.jobs.queries import Run
from treestill_service._platform.logs import log
from treestill_service._platform.problems import Problem, problem_of
from treestill_service._platform.service import Service

_BEAT_SECONDS = 0.4
# A distillation uses two cores by itself. A batch uses one, and a second through its share.
_SLOTS_PER_WORKER = {"long": 1, "short": 2}


class Worker:
    """Runs jobs in each lane's slots, until `stopping` is set and they have drained."""

    def __init__(self, service: Service, kinds: Iterable[JobKind[Any]]) -> None:
        self._kinds = {kind.name: kind for kind in kinds}
        self._service, self._stopping = service, service.stopping
        self._settings, self._database = service.settings, service.database

    def run(self) -> None:
        slots = {kind.lane: self._settings.workers * _SLOTS_PER_WORKER[kind.lane] for kind in self._kinds.values()}
        self._service.queue.consume(self.handle, slots, self._stopping)

    def handle(self, job_id: str) -> None:
        """If this fails part-way, the job falls silent and the housekeeper queues it again."""
        if self._stopping.is_set():
            return
        with self._database.write() as connection:
            run = jobs.claim_job(connection, job_id)
        if run is None:
            return
        with structlog.contextvars.bound_contextvars(job_id=job_id, request_id=run.request_id, model=run.model):
            log.info("job_started", attempt=run.attempt)
            try:
                self._supervise(run)
            except ChildDied as death:
                log.warning("job_process_died", status=death.status)
                if death.suggests_memory or run.tries < self._settings.job_attempts:
                    self._retry(run, blameless=False)
                else:
                    cause = f"The job's process exited with status {death.status} in its last try."
                    self._fail(run, Problem(422, "job_crashed", f"{cause} The worker's standard error says why."))
            except Exception as error:
                problem = problem_of(error)
                if problem.passing or self._may_outlive(run, problem):
                    self._retry(run, blameless=problem.code == "shutting_down")
                else:
                    self._fail(run, problem)

    def _supervise(self, run: Run) -> None:
        settings, kind = self._settings, self._kinds[run.kind]
        if run.tries > settings.job_attempts:
            cause = f"The job lost its process or its worker in each of {settings.job_attempts} tries."
            cure = f"The usual cause is too little memory: give the worker more, or {kind.lighter}."
            raise Problem(422, "job_crashed", f"{cause} {cure}")
        child = Child(settings, run_job, kind, run)
        deadline, drained_by, seen = time.monotonic() + settings.job_seconds, math.inf, child.progress
        with _pulse(self._database, run, child) as lost, child:
            while not child.poll(0.1):
                # Publishing ends the lease too, and ends by itself if the lease was lost before.
                if lost.is_set() and child.progress[1] != PUBLISHING:
                    log.info("job_released")
                    return
                if kind.resumes and child.progress != seen:
                    deadline, seen = time.monotonic() + settings.job_seconds, child.progress
                if time.monotonic() > deadline:
                    cause = f"The job was stopped at its time limit of {settings.job_seconds:g} seconds."
                    raise Problem(422, "time_limit", f"{cause} Raise TREESTILL_JOB_SECONDS, or {kind.lighter}.")
                if self._stopping.is_set():
                    drained_by = min(drained_by, time.monotonic() + settings.drain_seconds)
                    if time.monotonic() >= drained_by:
                        raise Problem(503, "shutting_down", "The worker is shutting down.")

    def _may_outlive(self, run: Run, problem: Problem) -> bool:
        """A job that has stored half its rows is not given up because the system killed its model once."""
        resumes = run.kind in self._kinds and self._kinds[run.kind].resumes
        return resumes and problem.code == "model_crashed" and run.tries < self._settings.job_attempts

    def _retry(self, run: Run, *, blameless: bool) -> None:
        if self._service.requeue(run, blameless=blameless):
            log.warning("job_requeued", counted=not blameless)

    def _fail(self, run: Run, problem: Problem) -> None:
        with self._database.write() as connection:
            if not jobs.fail(connection, run, problem, started=run.tries <= self._settings.job_attempts):
                return
        log.warning("job_failed", code=problem.code)


@contextlib.contextmanager
def _pulse(database: Database, run: Run, child: Child[None]) -> Iterator[threading.Event]:
    """Record a run's progress from a thread of its own. The event is set once the job is no longer the run's."""
    lost, ended = threading.Event(), threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            # The work goes on through an outage.
            with contextlib.suppress(DatabaseError), database.write() as connection:
                if not jobs.beat(connection, run, *child.progress):
                    lost.set()

    (thread := threading.Thread(target=beat)).start()
    try:
        yield lost
    finally:
        ended.set()
        thread.join()
