"""Seals the journal for one process. Any number of them can, since they take turns in the database."""

import contextlib
import threading

from treestill._base import ConfigError
from treestill._evidence import SigningKey
from treestill_service._base.logs import log
from treestill_service._base.problems import problem_of
from treestill_service._base.settings import Settings
from treestill_service._serving.signing_key import load_key, own_key_file, write_key
from treestill_service._store.database import Database, DatabaseError
from treestill_service._store.journal.sealing import may_sign, newest_waiting, seal
from treestill_service._store.journal.tree import JournalDamaged, last_checkpoint, last_checkpoints

_SEAL_SECONDS = 1


class Notary:
    """`key` is None unless this process holds the key that the journal is signed with."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._turn = threading.Lock()
        with database.read() as connection:
            last_signed = last_checkpoint(connection, signed=True)
        if last_signed is None and (path := own_key_file(settings, database)) and not path.exists():
            write_key(path, SigningKey(), replace=False)
        self._held = load_key(settings, database)
        self.key = self._held if may_sign(self._held, last_signed) else None

    def seal(self) -> None:
        """Return once all that was committed before this call is in a checkpoint."""
        with self._turn:
            with self._database.read() as connection:
                newest = newest_waiting(connection)
                last, last_signed = last_checkpoints(connection)
            if not may_sign(self._held, last_signed):
                with contextlib.suppress(ConfigError):  # The key may have been rotated, and its file replaced.
                    self._held = load_key(self._settings, self._database)
            self.key = self._held if may_sign(self._held, last_signed) else None
            is_due = newest is not None or (self.key is not None and (last is None or last != last_signed))
            while is_due:
                with self._database.write() as connection:
                    reached = seal(connection, self.key)
                is_due = reached is not None and reached < (newest or 0)

    def try_to_seal(self) -> bool:
        """For a reader, who should still get what has been sealed if the database takes no writes."""
        with contextlib.suppress(DatabaseError, JournalDamaged):
            self.seal()
            return True
        return False

    def keep_sealing(self, stopping: threading.Event) -> None:
        """Each trouble is logged when it begins."""
        reported = None
        while not stopping.is_set():
            try:
                self.seal()
                trouble = None if self.key else "wrong_signing_key" if self._held else "no_signing_key"
            except Exception as error:
                trouble = problem_of(error).code
            if trouble and trouble != reported:
                log.warning("journal_not_signed", code=trouble)
            reported = trouble
            stopping.wait(_SEAL_SECONDS)
