"""The long-lived parts of one process, and their orderly end."""

import threading
from typing import Self

from treestill_service._analyses import Analyses
from treestill_service._jobs.housekeeping import Housekeeper
from treestill_service._jobs.queue import queue_for
from treestill_service._jobs.worker import Worker
from treestill_service._keyring import Keyring
from treestill_service._serving.black_boxes import BlackBoxes
from treestill_service._serving.catalogue import Catalogue
from treestill_service._serving.ledger import Ledger
from treestill_service._settings import Settings
from treestill_service._storage.migration import open_database


class Runtime:
    """Opens and migrates the database. Within its `with` block, jobs run in the background."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = open_database(settings)
        self.stopping = threading.Event()
        self.keyring = Keyring(self.database)
        self.queue = queue_for(self.database)
        self.catalogue = Catalogue(settings, self.database)
        self.ledger = Ledger(self.database)
        self.black_boxes = BlackBoxes(settings, self.database)
        self.analyses = Analyses(settings)

    def __enter__(self) -> Self:
        parts = (self.settings, self.database, self.queue, self.stopping)
        housekeeper = Housekeeper(*parts)
        loops = [housekeeper.rescue_jobs, housekeeper.collect_litter]
        if self.settings.workers:
            loops.append(Worker(*parts).run)
        self._threads = [threading.Thread(target=loop, name=loop.__qualname__) for loop in loops]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stopping.set()
        self.analyses.close()
        self.black_boxes.close()
        for thread in self._threads:
            thread.join()
        self.database.close()
