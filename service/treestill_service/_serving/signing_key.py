"""Where the journal's private key is kept: in a setting, or in the data directory. Never in the database."""

import contextlib
import os
import tempfile
from pathlib import Path

from treestill._base import ConfigError
from treestill._evidence import SigningKey
from treestill_service._base.settings import Settings
from treestill_service._store.database import Database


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
