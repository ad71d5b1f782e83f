"""Uploads, kept in the database under their SHA-256. Each chunk is its own transaction, so no writer waits long."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.tables import file_chunks, files, job_files, jobs, version_files
from treestill_service._platform.ids import new_id, now
from treestill_service._platform.problems import Problem

_CHUNK_BYTES = 2**20
# Long enough for a waiting writer to wake and take its turn.
_PAUSE_SECONDS = 0.002
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class Upload:
    """A received file, on the local disk. `name` is the sender's name for it."""

    path: Path
    name: str
    sha256: str
    size: int


def store_file(database: Database, upload: Upload) -> None:
    """Store a file, unless it is there already. It can be found only once it is whole."""
    with database.write() as connection:
        if touch_file(connection, upload.sha256):
            return
        file_id = new_id(now())
        connection.execute(files.insert().values(id=file_id, size=upload.size, touched_at=now()))
    try:
        _write_chunks(database, file_id, upload.path)
        with database.write() as connection:
            connection.execute(files.update().where(files.c.id == file_id).values(sha256=upload.sha256))
    except Exception as error:
        with contextlib.suppress(sa.exc.SQLAlchemyError):  # What cannot be deleted now is collected later.
            _delete(database, file_id)
        if not isinstance(error, sa.exc.IntegrityError):  # Another request stored the same file first.
            raise


def touch_file(connection: sa.Connection, sha256: str) -> bool:
    """Say whether a file is stored, and if so keep it from being collected for a while."""
    return connection.execute(files.update().where(files.c.sha256 == sha256).values(touched_at=now())).rowcount > 0


def read_file(database: Database, sha256: str) -> Iterator[bytes]:
    """Yield a file's chunks, and raise at the end if they are not the file that was stored."""
    with database.read() as connection:
        stored = connection.execute(sa.select(files.c.id, files.c.size).where(files.c.sha256 == sha256)).first()
    if stored is None:
        raise Problem(410, "file_erased", f"The file with hash {sha256} is no longer stored. Upload it again.")
    digest, position = hashlib.sha256(), 0
    query = sa.select(file_chunks.c.content).where(file_chunks.c.file_id == stored.id)
    while True:
        with database.read() as connection:
            chunk = connection.scalar(query.where(file_chunks.c.position == position))
        if chunk is None:
            break
        digest.update(chunk)
        position += 1
        yield chunk
    if digest.hexdigest() != sha256:
        raise Problem(410, "file_damaged", f"The stored file {sha256} does not match its hash. Restore a backup.")


def fetch_file(database: Database, sha256: str, destination: Path) -> Path:
    """Copy a stored file to the local disk."""
    with destination.open("wb") as copy:
        copy.writelines(read_file(database, sha256))
    return destination


def release_files(connection: sa.Connection, job_id: str) -> None:
    """Let a job's uploads be collected with no grace, and keep no hash of them."""
    hashes = connection.scalars(job_files.delete().filter_by(job_id=job_id).returning(job_files.c.sha256)).all()
    connection.execute(files.update().where(files.c.sha256.in_(hashes)).values(touched_at=_LONG_AGO))


def collect_released(database: Database) -> int:
    return collect_files(database, (now() - _LONG_AGO) / 2)


def collect_files(database: Database, grace: timedelta, only: str | None = None) -> int:
    """Delete the files, whole or not, that nothing uses and that nobody has touched within `grace`.

    `only` narrows that to one hash. Returns how many were deleted.
    """
    unfinished = jobs.c.status.in_(("queued", "running"))
    uses = files.c.sha256
    unused = sa.and_(
        files.c.touched_at <= now() - grace,
        ~sa.exists().where(version_files.c.sha256 == uses),
        ~sa.exists().where(unfinished, job_files.c.job_id == jobs.c.id, job_files.c.sha256 == uses),
        sa.true() if only is None else uses == only,
    )
    with database.read() as connection:
        candidates = connection.scalars(sa.select(files.c.id).where(unused)).all()
    deleted = 0
    for file_id in candidates:
        with database.write() as connection:
            # A submission locks the row too. An UPDATE that waited for it would not see the job that it made.
            connection.execute(sa.select(files.c.id).where(files.c.id == file_id).with_for_update())
            hidden = connection.execute(files.update().where(files.c.id == file_id, unused).values(sha256=None))
        if hidden.rowcount:
            _delete(database, file_id)
            deleted += 1
    return deleted


def _write_chunks(database: Database, file_id: str, path: Path) -> None:
    with path.open("rb") as source:
        for position, chunk in enumerate(iter(lambda: source.read(_CHUNK_BYTES), b"")):
            with database.write() as connection:
                connection.execute(files.update().where(files.c.id == file_id).values(touched_at=now()))
                connection.execute(file_chunks.insert(), {"file_id": file_id, "position": position, "content": chunk})
            time.sleep(_PAUSE_SECONDS)


def _delete(database: Database, file_id: str) -> None:
    ours = file_chunks.c.file_id == file_id
    with database.read() as connection:
        positions = connection.scalars(sa.select(file_chunks.c.position).where(ours)).all()
    for position in positions:
        with database.write() as connection:
            connection.execute(file_chunks.delete().where(ours, file_chunks.c.position == position))
        time.sleep(_PAUSE_SECONDS)
    with database.write() as connection:
        connection.execute(files.delete().where(files.c.id == file_id))
