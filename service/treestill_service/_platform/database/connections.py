"""Connections and transactions, on SQLite or Postgres."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from treestill._base import ConfigError
from treestill_service._platform.database import postgres
from treestill_service._platform.settings import Settings

# The layers above pass connections on and catch failures, and never see SQLAlchemy.
Connection = sa.Connection
DatabaseError = sa.exc.SQLAlchemyError

# The first with RETURNING.
_OLDEST_SQLITE = (3, 35)
_BUSY_SECONDS = 30
_LONGEST_STALL_MILLISECONDS = 250
_SQLITE_PRAGMAS = ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "journal_size_limit=67108864")
# A process that freezes or vanishes in mid-transaction must not keep its locks.
# The level is stated, since what is read after waiting for a lock must include what the lock's holder committed.
_POSTGRES_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'"
# It locks no row, but a read-only Postgres refuses it.
_PING = sa.select(sa.table("alembic_version", sa.column("version_num"))).where(sa.false()).with_for_update()


class Database:
    """Hands out connections. Safe to share between threads."""

    def __init__(self, settings: Settings, query_seconds: float | None = None) -> None:
        target = _target_of(settings)
        self.file = target if isinstance(target, Path) else None
        self.libpq_options = {} if isinstance(target, Path) else target
        self.is_postgres = self.file is None
        # The drivers commit each statement by itself, so that a read costs one round trip. `write` opens transactions.
        if self.is_postgres:
            url, driver_options = sa.URL.create("postgresql+psycopg"), self.libpq_options | {"autocommit": True}
        else:
            _require_recent_sqlite()
            url = sa.URL.create("sqlite", database=str(self.file))
            driver_options = {"isolation_level": None, "timeout": _BUSY_SECONDS}
        self._engine = sa.create_engine(
            url,
            connect_args=driver_options,
            hide_parameters=True,
            pool_use_lifo=True,
            pool_size=6,
            max_overflow=10,
            pool_timeout=10,
        )
        # SQLite has one writer, and makes the others poll. Within a process they wait in line instead.
        self._turn = contextlib.nullcontext() if self.is_postgres else threading.Lock()
        # A process may have been killed between an erasure and the emptying of the log.
        self.log_may_hold_deleted = not self.is_postgres
        deadline = query_seconds or settings.query_seconds
        self.doubt = postgres.look_after(self._engine, deadline) if self.is_postgres else None
        if not self.is_postgres:
            sa.event.listen(self._engine, "connect", _prepare_sqlite)

    @property
    def path(self) -> Path:
        """The file of a SQLite database."""
        return self.file or Path()

    @property
    def backend(self) -> str:
        return self._engine.name

    @property
    def place(self) -> str:
        """Where it is, in words that hold no password."""
        return "Postgres" if self.is_postgres else str(self.path)

    def read(self) -> sa.Connection:
        """Return a connection, for a `with` block, on which each statement sees the latest commit."""
        return self._engine.connect()

    @contextlib.contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Run a block in one transaction. Keep it short, and never nest it: SQLite has a single writer."""
        with self._turn, self._engine.begin() as connection:
            connection.exec_driver_sql(_POSTGRES_BEGIN if self.is_postgres else "BEGIN IMMEDIATE")
            yield connection

    def one_statement(self) -> contextlib.AbstractContextManager[sa.Connection]:
        """For a lone write. On Postgres it opens no transaction, so a process that stalls keeps no lock."""
        return self.read() if self.is_postgres else self.write()

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Run a block of reads that all see the same moment. It holds up no writer."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if self.is_postgres else "BEGIN"
            )
            yield connection

    def ping(self) -> None:
        """Raise unless the database answers, and would take a write."""
        with self.read() as connection:
            connection.execute(_PING).all()

    def forget_deleted(self, *, again: bool = False) -> None:
        """Empty SQLite's write-ahead log, which still holds the pages of what has been erased.

        That stops writers until every reader has left, so it gives way to a long one, such as a backup, and leaves
        `log_may_hold_deleted` set. Trying `again` stops nobody while that reader is still behind.
        """
        if self.is_postgres:
            return
        self.log_may_hold_deleted = True
        with self.read() as connection:
            _, pages, copied = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
            if again and copied < pages:
                return
            with self._turn:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_LONGEST_STALL_MILLISECONDS}")
                try:
                    is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
                self.log_may_hold_deleted = bool(is_busy)

    def close(self) -> None:
        self._engine.dispose()


def take_turn(connection: sa.Connection, name: bytes) -> None:
    """Wait for a lock that lasts until the transaction ends. SQLite's single writer needs none."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int.from_bytes(name, signed=True))))


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Start an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)


def _target_of(settings: Settings) -> Path | postgres.Options:
    """Return SQLite's file, or what libpq needs to connect."""
    if settings.database_url is None:
        return _resolved(settings.data_dir.expanduser() / "treestill.db")
    text = settings.database_url.get_secret_value()
    if options := postgres.libpq_options(text):
        return options
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(text)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return _resolved(Path(url.database or ""))
    shapes = "postgresql://user:password@host/name or sqlite:///file.db"
    raise ConfigError(f"The database URL must look like {shapes}. Write an @ in a password as %40.")


def _resolved(path: Path) -> Path:
    try:
        return path.resolve()
    except OSError as error:  # The working directory has been deleted.
        raise ConfigError(f"Cannot find the database {path}: {error.strerror}. Give its full path.") from None


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        found, needed = (".".join(map(str, version)) for version in (sqlite3.sqlite_version_info, _OLDEST_SQLITE))
        cure = "Use a Python with a newer one, or Postgres."
        raise ConfigError(f"This Python has SQLite {found}, and Treestill needs {needed} or later. {cure}")


def _prepare_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
