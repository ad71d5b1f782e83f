"""Measures drift unasked after new explanations, so that lists and webhooks know of it."""

import asyncio
import time

from treestill_service._drift import queries as store
from treestill_service._drift.measuring import measure_drift
from treestill_service._drift.shapes import Selection
from treestill_service._platform.ids import moment_of
from treestill_service._platform.logs import log
from treestill_service._platform.problems import problem_of
from treestill_service._platform.service import Service
from treestill_service._versions.queries.versions import load_version

# Under steady traffic there are always new rows, and explaining must keep nearly all of the time.
_REST_PER_SECOND = 20


def keep_watching(service: Service) -> None:
    seen: dict[int, str] = {}
    rest = pause = service.settings.drift_seconds
    while pause and not service.stopping.wait(rest):
        began = time.monotonic()
        try:
            _measure_new_rows(service, seen)
        except Exception as error:
            if not service.stopping.is_set():
                log.warning("drift_not_measured", code=problem_of(error).code)
        rest = max(pause, (time.monotonic() - began) * _REST_PER_SECOND)


def _measure_new_rows(service: Service, seen: dict[int, str]) -> None:
    """`seen` has each version's newest explanation when it was last tried, so one that fails holds up no other."""
    with service.database.read() as connection:
        versions = store.newest_explanations(connection)
    for version_id, newest, found_at in versions:
        is_known = version_id not in seen and found_at is not None and found_at > moment_of(newest)
        is_due, seen[version_id] = not is_known and seen.get(version_id) != newest, newest
        if is_due and not service.stopping.is_set():
            with service.database.read() as connection:
                version = load_version(connection, version_id)
            if asyncio.run(measure_drift(service, version, Selection()))["pending"]:
                seen[version_id] = ""
