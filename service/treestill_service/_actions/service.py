"""The long-lived parts of one process, which the actions work with."""

import threading

from treestill_service._base.settings import Settings
from treestill_service._jobs.analyses import Analyses
from treestill_service._serving.black_boxes import BlackBoxes
from treestill_service._serving.catalogue import Catalogue
from treestill_service._serving.keyring import Keyring
from treestill_service._serving.ledger import Ledger
from treestill_service._serving.notary import Notary
from treestill_service._store.database import Database
from treestill_service._store.queue import queue_for


class Service:
    def __init__(self, settings: Settings, database: Database, *, signer: bool = True) -> None:
        self.settings = settings
        self.database = database
        self.stopping = threading.Event()
        self.keyring = Keyring(self.database)
        self.notary = Notary(settings, self.database, signer=signer)
        self.queue = queue_for(self.database)
        self.catalogue = Catalogue(settings, self.database)
        self.ledger = Ledger(self.database)
        self.black_boxes = BlackBoxes(settings, self.database)
        self.analyses = Analyses(settings)

    def close(self) -> None:
        """End the work that requests began. The database stays open."""
        self.analyses.close()
        self.black_boxes.close()
