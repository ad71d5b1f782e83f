"""Hands the journal over to a new signing key."""

from treestill._base import ConfigError
from treestill._evidence import SigningKey
from treestill_service._base.settings import Settings
from treestill_service._serving.signing_key import load_key, own_key_file, read_key, write_key
from treestill_service._store.database import Database
from treestill_service._store.journal.sealing import announce_key, lock_journal, may_sign, seal
from treestill_service._store.journal.tree import last_checkpoint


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
