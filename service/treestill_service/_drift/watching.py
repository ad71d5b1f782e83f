"""Measures drift unasked after new explanations, so that lists and webhooks know of it."""

import asyncio
import time

from treestill_service._batches.queries import unfinished_batches
from treestill_service._drift import queries as store
from treestill_service._drift.measuring import measure_drift
from treestill_service._drift.shapes import Selection
from treestill_service._journal.queries.entries import journal_size
from treestill_service._platform.logs import log
from treestill_service._platform.problems import problem_of
from treestill_service._platform.service import Service
from treestill_service._versions.queries.versions import load_version

# Under steady traffic there are always new rows, and explaining must keep nearly all of the time.
# Some rest is saved up while it is quiet, so that one measurement does not hold up the next file's.
_REST_PER_SECOND, _MOST_REST_SAVED = 20, 100


def keep_watching(service: Service) -> None:
    """It follows the journal, not ids: a batch's rows may be committed after others with later ids."""
    due: set[int] = set()
    followed, rested_at, pause = None, -float("inf"), service.settings.drift_seconds
    while pause and not service.stopping.wait(max(pause, rested_at - time.monotonic())):
        began = time.monotonic()
        try:
            with service.database.read() as connection:
                sealed = journal_size(connection)
                due |= store.versions_explained(connection, followed, sealed)
            followed = sealed
        except Exception as error:
            log.warning("drift_not_measured", code=problem_of(error).code)
        due = {version_id for version_id in due if not _measure(service, version_id)}
        rested_at = max(rested_at, began - _MOST_REST_SAVED) + (time.monotonic() - began) * _REST_PER_SECOND


def _measure(service: Service, version_id: int) -> bool:
    """Say whether that is done with until there are new rows. A batch's end brings none, so it is awaited."""
    if service.stopping.is_set():
        return False
    try:
        with service.database.read() as connection:
            version = load_version(connection, version_id)
            running = unfinished_batches(connection, version.model)
        return not (asyncio.run(measure_drift(service, version, Selection()))["pending"] or running)
    except Exception as error:
        log.warning("drift_not_measured", code=(problem := problem_of(error)).code)
        return not problem.passing
