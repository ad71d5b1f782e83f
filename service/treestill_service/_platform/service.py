"""The long-lived parts of one process, which routes, pages and use cases work with."""

import threading
from collections.abc import Sequence
from typing import Any, TypeVar

from treestill_service._platform.access.issuers import Issuer
from treestill_service._platform.access.keyring import Keyring
from treestill_service._platform.database.connections import Database
from treestill_service._platform.jobs import queries as jobs
from treestill_service._platform.jobs.analyses import Analyses
from treestill_service._platform.jobs.queue import queue_for
from treestill_service._platform.settings import Settings

Part = TypeVar("Part")


class Service:
    """The features' own parts are found by their class, as in `service[Catalogue]`: the platform knows none of them."""

    def __init__(self, settings: Settings, database: Database, *parts: Any, issuers: Sequence[Issuer] = ()) -> None:
        self.settings = settings
        self.database = database
        self.stopping = threading.Event()
        self.keyring = Keyring(database, issuers)
        self.queue = queue_for(database)
        self.analyses = Analyses(settings)
        self._parts = {type(part): part for part in parts}

    def __getitem__(self, kind: type[Part]) -> Part:
        part: Part = self._parts[kind]
        return part

    def requeue(self, run: jobs.Run | jobs.Pulse, *, blameless: bool) -> bool:
        """Take a running job from its run, and have it delivered again."""
        with self.database.write() as connection:
            if was_running := jobs.requeue(connection, run, blameless=blameless):
                self.queue.announce(connection, run.job_id)
        return was_running
