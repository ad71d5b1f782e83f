"""Erases the explanations that have outlived their model's retention period."""

import contextlib
import threading
import time
from collections.abc import Iterator
from datetime import timedelta

from treestill_service._actions.erase import erase_explanations
from treestill_service._base.governance import Retention
from treestill_service._base.ids import now, timestamp
from treestill_service._base.logs import log
from treestill_service._base.principals import LOCAL_USER, Warrant
from treestill_service._base.problems import problem_of
from treestill_service._store.database import Database
from treestill_service._store.lookup import Search
from treestill_service._store.policies import retentions

_LOOK_SECONDS = 2
_LONGEST_REST_SECONDS = 3600


def keep_sweeping(database: Database, stopping: threading.Event) -> None:
    """Apply a period when it is first seen, and then hourly. Every process does: the first leaves the rest nothing."""
    swept: dict[str, tuple[Retention, float]] = {}
    while not stopping.wait(_LOOK_SECONDS):
        with _logging_failure():
            for model, policy in _policies(database).items():
                if (days := policy.explanation_days) is None:
                    continue
                # A period that is set again is another policy, since it has another `created_at`.
                last, due = swept.get(model, (None, 0))
                if policy != last or time.monotonic() > due:
                    with _logging_failure(model=model):  # One model's trouble must not keep the others' data.
                        _sweep(database, policy, days, stopping)
                        rest = min(_LONGEST_REST_SECONDS, timedelta(days=days).total_seconds() / 10)
                        swept[model] = policy, time.monotonic() + rest


@contextlib.contextmanager
def _logging_failure(**context: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("retention_failed", code=problem_of(error).code, **context)


def _policies(database: Database) -> dict[str, Retention]:
    with database.read() as connection:
        return retentions(connection)


def _sweep(database: Database, policy: Retention, days: float, stopping: threading.Event) -> None:
    before = now() - timedelta(days=days)
    sweep = erase_explanations(
        database,
        Search(principal=LOCAL_USER, model=policy.model, until=before),
        {"before": timestamp(before), "explanation_days": days},
        Warrant(policy.created_by, f"The retention period of {days:g} days has passed."),
        # Correcting a mistyped period saves what has not been reached yet.
        goes_on=lambda: not stopping.is_set() and _policies(database)[policy.model] == policy,
    )
    if sweep.erased or sweep.held:
        log.info("retention_applied", model=policy.model, erased=sweep.erased, held=sweep.held)
