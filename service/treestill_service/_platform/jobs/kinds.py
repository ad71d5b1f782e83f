"""What a kind of job supplies, and how a child runs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from treestill._base import cells_withheld
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.jobs import queries as jobs
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.jobs.queries import Lane, Run
from treestill_service._platform.logs import log
from treestill_service._platform.problems import problem_of

Made = TypeVar("Made")

PUBLISHING = "publishing"
# The progress that a kind's work reports ends here. The rest is its commit.
WORK_SHARE = 0.95
_PATIENCE_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`members` are added to the job's document."""

    version: int | None = None
    members: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class JobKind(Generic[Made]):
    """`work` may run more than once. `commit` takes effect once, in the transaction that ends the job.

    Both are module-level functions, since they are sent to a child. Work that `resumes` stores as it goes, so its time
    limit runs from its last progress. `lighter` tells a user how to ask for less.
    """

    name: str
    lane: Lane
    work: Callable[[Workshop, Run], Made]
    commit: Callable[[Connection, Run, Made], Outcome]
    resumes: bool = False
    lighter: str = "lower max_rows, synthetic_rows or stability_runs"


def run_job(workshop: Workshop, kind: JobKind[Made], run: Run) -> None:
    with cells_withheld():
        made = kind.work(workshop, run)
    workshop.report(WORK_SHARE, PUBLISHING)
    through_outages(lambda: _commit(workshop.database, kind, run, made))


def _commit(database: Database, kind: JobKind[Made], run: Run, made: Made) -> None:
    with database.write() as connection:
        # This locks the job's row: from here on it can be neither cancelled nor given to another worker.
        if not jobs.beat(connection, run, WORK_SHARE, PUBLISHING):
            return
        outcome = kind.commit(connection, run, made)
        jobs.succeed(connection, run, outcome.version, outcome.members)
    log.info("job_succeeded", version=outcome.version, reused=outcome.members.get("reused", False))


def through_outages(write: Callable[[], Made]) -> Made:
    """Do not throw finished work away because the database is restarting."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return write()
        except Exception as error:
            problem = problem_of(error)
            if not problem.passing or time.monotonic() > deadline:
                raise problem from None
        time.sleep(1)
