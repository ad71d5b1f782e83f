"""A process's background work, and its orderly end."""

import threading
from typing import Self

from treestill_service._actions.job_kinds import JOB_KINDS
from treestill_service._actions.service import Service
from treestill_service._base.settings import Settings
from treestill_service._jobs.housekeeping import Housekeeper
from treestill_service._jobs.worker import Worker
from treestill_service._store.migration import open_database


class Runtime(Service):
    """Opens and migrates the database. Within its `with` block, jobs run in the background."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, open_database(settings))

    def __enter__(self) -> Self:
        parts = (self.settings, self.database, self.queue, self.stopping)
        housekeeper = Housekeeper(*parts)
        loops = [housekeeper.rescue_jobs, housekeeper.collect_litter]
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
        self.database.close()
