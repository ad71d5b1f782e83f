"""A process's background work, and its orderly end."""

import threading
from collections.abc import Callable
from typing import Self

from treestill_service._actions.job_kinds import JOB_KINDS
from treestill_service._actions.retain import keep_sweeping
from treestill_service._actions.service import Service
from treestill_service._base.settings import Settings
from treestill_service._jobs.housekeeping import Housekeeper
from treestill_service._jobs.worker import Worker
from treestill_service._store.migration import open_database


class Runtime(Service):
    """Opens and migrates the database. Within its `with` block, jobs run and the journal is sealed."""

    def __init__(self, settings: Settings, *, signer: bool = True) -> None:
        super().__init__(settings, open_database(settings), signer=signer)

    def __enter__(self) -> Self:
        parts = (self.settings, self.database, self.queue, self.stopping)
        housekeeper = Housekeeper(*parts)
        loops: list[Callable[[], None]] = [
            housekeeper.rescue_jobs,
            housekeeper.collect_litter,
            housekeeper.forget_deleted,
            housekeeper.watch_disks,
            self._seal,
            self._sweep,
        ]
        if self.settings.workers:
            loops.append(Worker(*parts, JOB_KINDS).run)
        self._threads = [threading.Thread(target=loop, name=loop.__qualname__) for loop in loops]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stopping.set()
        self.close()
        for thread in self._threads:
            thread.join()
        self.notary.try_to_seal()
        self.database.close()

    def _seal(self) -> None:
        self.notary.keep_sealing(self.stopping)

    def _sweep(self) -> None:
        keep_sweeping(self.database, self.stopping)
