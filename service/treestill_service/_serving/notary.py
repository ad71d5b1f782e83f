"""Seals the journal for one process. Any number of them can, since they take turns in the database."""

import contextlib
import threading

from treestill._base import ConfigError
from treestill._evidence import SigningKey
from treestill_service._base.logs import log
from treestill_service._base.problems import Problem, problem_of
from treestill_service._base.settings import Settings
from treestill_service._serving.signing_key import load_key, own_key_file, write_key
from treestill_service._store.database import Database, DatabaseError
from treestill_service._store.journal.sealing import lock_journal, may_sign, newest_waiting, seal
from treestill_service._store.journal.tree import JournalDamaged, last_checkpoint, last_checkpoints

_SEAL_SECONDS = 1
_CURE = (
    "Copy signing-key.pem from the data directory of the server that signs, or give that key in "
    "TREESTILL_SIGNING_KEY_FILE or TREESTILL_SIGNING_KEY. If it is lost, see `treestill rotate-signing-key --help`."
)


class Notary:
    """`key` is None unless this process holds the key that the journal is signed with.

    A worker is not a `signer`. It signs if it finds the key, but must not make one, which no server would have.
    """

    def __init__(self, settings: Settings, database: Database, *, signer: bool) -> None:
        self._settings = settings
        self._database = database
        self._is_signer = signer
        self._turn = threading.Lock()
        self._held = load_key(settings, database)
        with database.read() as connection:
            last_signed = last_checkpoint(connection, signed=True)
        if signer and last_signed is None:
            with contextlib.suppress(DatabaseError, JournalDamaged):  # Sealing tries again.
                self._begin_signing()
        self._find_key()

    def signing_key(self) -> SigningKey:
        """Seal, and return the key. A server that cannot sign hands out no evidence."""
        self.try_to_seal()
        if (key := self.key) is None:
            raise Problem(409, "cannot_sign", f"This server cannot sign, so it gives out no evidence. {_CURE}")
        return key

    def _begin_signing(self) -> None:
        """The key is made under the journal's lock, so that of servers which start together only one makes any."""
        with self._database.write() as connection:
            lock_journal(connection)
            if last_checkpoint(connection, signed=True) is None:
                if self._held is None and (path := own_key_file(self._settings, self._database)):
                    write_key(path, SigningKey(), replace=False)
                self._held = load_key(self._settings, self._database)
                seal(connection, self._held)

    def _find_key(self) -> bool:
        """Returns whether anything waits to be signed with it."""
        with self._database.read() as connection:
            last, last_signed = last_checkpoints(connection)
        if not may_sign(self._held, last_signed):
            with contextlib.suppress(ConfigError):  # The key may have been rotated, and its file replaced.
                self._held = load_key(self._settings, self._database)
        self.key = self._held if may_sign(self._held, last_signed) else None
        self._is_begun = last_signed is not None
        return self.key is not None and (last is None or last != last_signed)

    def seal(self) -> None:
        """Return once all that was committed before this call is in a checkpoint."""
        with self._turn:
            if self._is_signer and not self._is_begun:
                self._begin_signing()
            with self._database.read() as connection:
                newest = newest_waiting(connection)
            is_due = self._find_key() or newest is not None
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
                lack = "wrong_signing_key" if self._held else "no_signing_key"
                trouble = lack if self._is_signer and self.key is None else None
            except Exception as error:
                trouble = problem_of(error).code
            if trouble and trouble != reported:
                log.error("journal_not_signed", code=trouble, **({"cure": _CURE} if self.key is None else {}))
            reported = trouble
            stopping.wait(_SEAL_SECONDS)
