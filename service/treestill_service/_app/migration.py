"""Brings a database up to this release's schema, safely when several processes start together."""

import contextlib
import fcntl
import math
from collections.abc import Iterator

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from treestill._base import ConfigError
from treestill_service._journal.queries.entries import enter_older_records
from treestill_service._platform.database.connections import Database, take_turn
from treestill_service._platform.database.postgres import address_of
from treestill_service._platform.database.tables import metadata
from treestill_service._platform.settings import Settings

_BEFORE_THE_JOURNAL = ("0001", "0002", "0003")
# Alembic names its table alike for everyone. A database with one of these is Treestill's, whatever its release.
_OWN_TABLES = {"version_bodies", "explanation_bodies"}
_BORROWED_TABLES = {"alembic_version", "procrastinate_jobs"}


def open_database(settings: Settings) -> Database:
    """Connect and migrate. A database that cannot be opened raises a `ConfigError` that says why."""
    with contextlib.closing(Database(settings, query_seconds=math.inf)) as database, _explaining_failure(database):
        migrate(database)
    return Database(settings)


@contextlib.contextmanager
def _explaining_failure(database: Database) -> Iterator[None]:
    try:
        yield
    except (OSError, sa.exc.DBAPIError) as error:
        database.close()
        place = database.file or f"({address_of(database.libpq_options)})"
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise ConfigError(f"Cannot open the database {place}: {cause}", "database_unavailable") from None


def migrate(database: Database) -> None:
    """Apply every missing revision in one transaction."""
    config = _config()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with _exclusive_transaction(database) as connection:
        if (revision := revision_of(connection)) and revision not in known:
            raise ConfigError(f"The database has schema {revision}, from a later release. Upgrade Treestill.")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        if revision in _BEFORE_THE_JOURNAL:
            enter_older_records(connection)


def open_as_it_is(settings: Settings) -> Database:
    """Connect to a database that has this release's schema already, and neither make nor migrate one."""
    database = Database(settings, query_seconds=math.inf)
    if not database.is_postgres and not database.path.is_file():
        raise ConfigError(f"There is no database at {database.path}. Name it with --data-dir or --database-url.")
    with _explaining_failure(database), database.read() as connection:
        _refuse_if_anothers(connection)
        revision = revision_of(connection)
    if revision != (head := ScriptDirectory.from_config(_config()).get_current_head()):
        database.close()
        cure = "Use the release that serves it, or upgrade it with `treestill migrate`."
        raise ConfigError(f"The database has schema {revision or 'none'}, and this release reads {head}. {cure}")
    return database


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "treestill_migrations:")
    return config


def revision_of(connection: sa.Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _refuse_if_anothers(connection: sa.Connection) -> None:
    """Another application's revision could pass for one of ours, and ours would break its migrations."""
    present = set(sa.inspect(connection).get_table_names())
    if not present & _OWN_TABLES and (taken := sorted(present & {*_BORROWED_TABLES, *metadata.tables})):
        cure = "Give Treestill a database of its own"
        if connection.dialect.name == "postgresql":
            cure += ", or an empty schema: add ?options=-csearch_path%3DNAME to the URL"
        cause = f"The database holds another application's tables, under names that Treestill needs: {', '.join(taken)}"
        raise ConfigError(f"{cause}. {cure}.")


@contextlib.contextmanager
def _exclusive_transaction(database: Database) -> Iterator[sa.Connection]:
    if database.is_postgres:
        with database.write() as connection:
            take_turn(connection, b"treestil")
            # A revision that waited for a busy table would stall every request behind it.
            connection.exec_driver_sql("SET LOCAL lock_timeout = '30s'")
            _refuse_if_anothers(connection)
            yield connection
        return
    database.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Switching to WAL does not wait for other connections, so it needs a lock of its own.
    with database.path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not database.path.exists():  # The directory may be anyone's to read. SQLite's other files take this mode.
            database.path.touch(mode=0o600)
        with database.read() as connection:
            _refuse_if_anothers(connection)
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with database.write() as connection:
            yield connection
