"""Erases the explanations that have outlived their model's retention period."""

import threading
import time
from datetime import timedelta

from treestill_service._actions.erase import erase_explanations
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
    swept_at: dict[tuple[str, float], float] = {}
    while not stopping.wait(_LOOK_SECONDS):
        try:
            for period, set_by in _periods(database).items():
                rest = min(_LONGEST_REST_SECONDS, timedelta(days=period[1]).total_seconds() / 10)
                if period not in swept_at or time.monotonic() > swept_at[period] + rest:
                    _sweep(database, period, set_by, stopping)
                    swept_at[period] = time.monotonic()
        except Exception as error:
            log.warning("retention_failed", code=problem_of(error).code)


def _periods(database: Database) -> dict[tuple[str, float], str | None]:
    """Return who set each model's number of days."""
    with database.read() as connection:
        policies = retentions(connection).values()
    return {(one.model, one.explanation_days): one.created_by for one in policies if one.explanation_days}


def _sweep(database: Database, period: tuple[str, float], set_by: str | None, stopping: threading.Event) -> None:
    model, days = period
    before = now() - timedelta(days=days)
    sweep = erase_explanations(
        database,
        Search(principal=LOCAL_USER, model=model, until=before),
        {"before": timestamp(before), "explanation_days": days},
        Warrant(set_by, f"The retention period of {days:g} days has passed."),
        # Correcting a mistyped period saves what has not been reached yet.
        goes_on=lambda: not stopping.is_set() and period in _periods(database),
    )
    if sweep.erased or sweep.held:
        log.info("retention_applied", model=model, erased=sweep.erased, held=sweep.held)
