"""A process that runs jobs and serves no requests."""

import contextlib
import signal
import time

from treestill._base import ConfigError
from treestill_service._base.logs import configure_logs, log
from treestill_service._base.scratch import place_sockets, writable_cache_home
from treestill_service._base.settings import Settings
from treestill_service._runtime.lifetime import Runtime
from treestill_service._store.database import DatabaseError


def work(settings: Settings) -> None:
    """Run jobs until SIGTERM or Ctrl-C, then drain."""
    if not settings.workers:
        raise ConfigError("A worker with --workers 0 would do nothing. Give it 1 or more.")
    configure_logs(settings)
    runtime = Runtime(settings, signer=False)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: runtime.stopping.set())
    place_sockets()
    with writable_cache_home(), runtime:
        log.info("working", workers=settings.workers)
        while not runtime.stopping.is_set():
            if settings.pulse_file:
                with contextlib.suppress(DatabaseError, OSError):
                    runtime.database.ping()
                    settings.pulse_file.touch()
            time.sleep(1)  # Waiting on the event could deadlock with the handler that sets it.
    log.info("stopped")
