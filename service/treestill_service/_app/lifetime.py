"""A process's background work and its orderly end, be it a server's or a worker's."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from treestill._base import ConfigError
from treestill_service._app.migration import open_database
from treestill_service._batches.job import BATCH_KIND, SHARE_KIND
from treestill_service._distillations.job import DISTILLATION
from treestill_service._drift.watching import keep_watching
from treestill_service._governance.erasing import keep_sweeping
from treestill_service._journal.notary import Notary
from treestill_service._platform.access.issuers import Issuer
from treestill_service._platform.access.trust import read_trusts
from treestill_service._platform.database.connections import DatabaseError
from treestill_service._platform.grouping import Queues
from treestill_service._platform.jobs.housekeeping import collect_litter, forget_deleted, rescue_jobs, watch_disks
from treestill_service._platform.jobs.kinds import JobKind
from treestill_service._platform.jobs.worker import Worker
from treestill_service._platform.logs import configure_logs, log
from treestill_service._platform.scratch import place_sockets, writable_cache_home
from treestill_service._platform.service import Service
from treestill_service._platform.settings import Settings
from treestill_service._versions.black_boxes import BlackBoxes
from treestill_service._versions.catalogue import Catalogue
from treestill_service._webhooks.receivers import read_receivers
from treestill_service._webhooks.sending import Sender

JOB_KINDS: list[JobKind[Any]] = [DISTILLATION, BATCH_KIND, SHARE_KIND]


class Runtime(Service):
    """Opens and migrates the database. Within its `with` block, jobs run and the journal is sealed."""

    def __init__(self, settings: Settings, *, signer: bool = True) -> None:
        # A worker neither signs nor serves, so it needs no secret.
        issuers = [*map(Issuer, read_trusts(settings.oidc_file))] if signer and settings.oidc_file else []
        receivers = read_receivers(settings.webhooks_file) if signer and settings.webhooks_file else []
        database, self._serves = open_database(settings), signer
        self._senders = [Sender(settings, database, receiver) for receiver in receivers]
        notary, catalogue = Notary(settings, database, signer=signer), Catalogue(settings, database)
        super().__init__(
            settings, database, notary, catalogue, Queues(), BlackBoxes(settings, database), issuers=issuers
        )

    def __enter__(self) -> Self:
        loops: list[Callable[[], None]] = [
            *(partial(chore, self) for chore in (rescue_jobs, collect_litter, forget_deleted, watch_disks)),
            partial(self[Notary].keep_sealing, self.stopping),
            partial(keep_sweeping, self.database, self.stopping),
            partial(self[BlackBoxes].retire_withdrawn, self.stopping),
            *(partial(sender.run, self.stopping) for sender in self._senders),
        ]
        if self._serves:
            loops.append(partial(keep_watching, self))
        if self.settings.workers:
            loops.append(Worker(self, JOB_KINDS).run)
        self._threads = [threading.Thread(target=loop, name=getattr(loop, "func", loop).__qualname__) for loop in loops]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stopping.set()
        self.analyses.close()
        self[BlackBoxes].close()
        for thread in self._threads:
            thread.join()
        self[Notary].try_to_seal()
        self.database.close()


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
