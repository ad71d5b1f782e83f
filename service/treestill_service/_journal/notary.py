"""Seals the journal for one process, with the key that it keeps. Any number of them can, since they take turns."""

import contextlib
import os
import tempfile
import threading
from pathlib import Path

from treestill._base import ConfigError
from treestill._evidence import SigningKey
from treestill_service._journal.queries.tree import (
    JournalDamaged,
    announce_key,
    last_checkpoint,
    last_checkpoints,
    lock_journal,
    may_sign,
    newest_waiting,
    seal,
)
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.logs import log
from treestill_service._platform.problems import Problem, problem_of
from treestill_service._platform.settings import Settings

_SEAL_SECONDS = 1
_CURE = (
    "Copy signing-key.pem from the data directory of the server that signs, or give that key in "
    "TREESTILL_SIGNING_KEY_FILE or TREESTILL_SIGNING_KEY. If it is lost, see `treestill rotate-signing-key --help`."
)


def own_key_file(settings: Settings, database: Database) -> Path | None:
    """Return the file that Treestill itself looks after, if there is to be one."""
    is_given = settings.signing_key is not None or settings.signing_key_file is not None
    directory = settings.data_dir.expanduser() if database.is_postgres else database.path.parent
    return None if is_given else directory / "signing-key.pem"


def load_key(settings: Settings, database: Database) -> SigningKey | None:
    if settings.signing_key is not None:
        if settings.signing_key_file is not None:
            raise ConfigError("Set TREESTILL_SIGNING_KEY or TREESTILL_SIGNING_KEY_FILE, but not both.")
        return _parse(settings.signing_key.get_secret_value().encode(), "TREESTILL_SIGNING_KEY")
    own = own_key_file(settings, database)
    is_there = own is not None and os.path.exists(own)  # noqa: PTH110 - Path raises if it may not enter the directory.
    path = settings.signing_key_file or (own if is_there else None)
    return None if path is None else read_key(path)


def read_key(path: Path) -> SigningKey:
    try:
        return _parse(path.expanduser().read_bytes(), str(path))
    except OSError as error:
        raise ConfigError(f"The signing key {path} cannot be read: {error.strerror}.") from None


def write_key(path: Path, key: SigningKey, *, replace: bool) -> None:
    """The file is whole or absent, and only its owner can read it. Of two that do not `replace`, the first wins."""
    try:
        _write_privately(path, key, replace)
    except OSError as error:
        cure = "Name another --data-dir, or make a key elsewhere and set TREESTILL_SIGNING_KEY_FILE."
        raise ConfigError(f"The signing key {path} cannot be written: {error.strerror}. {cure}") from None


def _write_privately(path: Path, key: SigningKey, replace: bool) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(key.to_pem())
            file.flush()
            os.fsync(descriptor)
        with contextlib.suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def _parse(text: bytes, source: str) -> SigningKey:
    """PEM's middle line will do, since that fits in an environment file."""
    armour = b"%b" if b"-----" in text else b"-----BEGIN PRIVATE KEY-----\n%b\n-----END PRIVATE KEY-----\n"
    return SigningKey.parse(armour % text.strip(), source)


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


def rotate_key(settings: Settings, database: Database, given: SigningKey | None, *, old_is_lost: bool) -> SigningKey:
    """The new key vouches for all that the journal holds, so the old one must show first that this is its own."""
    path = own_key_file(settings, database)
    if given is None and path is None:
        raise ConfigError("The key is a setting here, so make the new one yourself and name its file with --to.")
    new = given or SigningKey()
    # Until the journal has the new key, both are on disk. So after a kill, running this again finishes it.
    draft = path and path.with_suffix(".next")
    if draft is not None:
        write_key(draft, new, replace=given is not None)
        new = read_key(draft)
    old = None if old_is_lost else load_key(settings, database)
    with database.write() as connection:
        lock_journal(connection)
        last_signed = last_checkpoint(connection, signed=True)
        if not (old_is_lost or last_signed is None or may_sign(old, last_signed) or may_sign(new, last_signed)):
            cure = "Put it back. If it is gone, run `treestill audit` with its public key, then add --old-key-lost."
            raise ConfigError(f"The key that last signed the journal is not here. {cure}")
        announce_key(connection, new)
        while seal(connection, old):
            pass
        seal(connection, new, take_over=True)
    if draft is not None and path is not None:
        write_key(path, new, replace=True)
        draft.unlink()
    return new
