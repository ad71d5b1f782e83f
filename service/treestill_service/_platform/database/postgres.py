"""Reaching Postgres: reading its URL, finding the primary among its hosts, and noticing a pooler in between."""

import contextlib
import re
import time
from typing import Any
from urllib.parse import parse_qs, unquote

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from treestill_service._platform.database.deadlines import Doubt, WatchedConnection

Options = dict[str, Any]

ON_THE_PRIMARY: Options = {"target_session_attrs": "read-write"}

_TRUSTED_SECONDS = 0.25
# The driver reads no other style. PgBouncer keeps this setting for each client.
_ISO_DATES = "SET DateStyle = 'ISO'"
# A host that has vanished is noticed within seconds, not after the system's two hours.
_DEFAULTS = {
    "application_name": "treestill",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "tcp_user_timeout": "20000",
}
_KEYWORDS = [option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()]
_URL = re.compile(
    rf"""postgres(?:ql)?(?:\+\w+)?://
    (?: (?![^@]*[?&](?:{"|".join(_KEYWORDS)})=[^@]*@)  # An @ in the query ends no account.
        (?P<user>[^:/]*) (?::(?P<password>[^@]*))? @ )?
    (?P<hosts>[^/?]*) (?:/(?P<dbname>[^?]*))? (?:\?(?P<query>.*))?""",
    re.VERBOSE | re.IGNORECASE,
)
_BARE_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<address>.+)\]|(?P<name>[^:/]*))(?::(?P<port>\d*))?")


def libpq_options(url: str) -> Options | None:
    """Read a URL as libpq does, or return None.

    SQLAlchemy's spellings are taken too: a driver's name, a password or database name that is not escaped, and
    `?host=a:1&host=b:2`.
    """
    # After a bare @ in a password, the rest of it would pass for a host, which errors quote.
    if not (parts := _URL.fullmatch(url.strip())) or _has_stray_at(parts):
        return None
    try:
        place = conninfo_to_dict(f"postgresql://{_BARE_PERCENT.sub('%25', parts['hosts'])}")
    except (psycopg.ProgrammingError, UnicodeError):
        return None
    account = {name: unquote(parts[name]) for name in ("user", "password", "dbname") if parts[name]}
    # To libpq a plus is itself. Only in `options` is it the space that SQLAlchemy writes so.
    pairs = (parts["query"] or "").split("&")
    query = parse_qs("&".join(pair if pair.startswith("options=") else pair.replace("+", "%2B") for pair in pairs))
    options = _DEFAULTS | place | account | {name: values[-1] for name, values in query.items()}
    if "host" in query:
        hosts, ports = zip(*map(_host_and_port, ",".join(query["host"]).split(",")), strict=True)
        options |= {"host": ",".join(hosts)} | ({"port": ",".join(ports)} if any(ports) else {})
    # What is not a port is likely to be a piece of a password, which a connection's error would quote.
    return options if re.fullmatch(r"[\d,]*", str(options.get("port", ""))) else None


def address_of(options: Options) -> str:
    """Say where a database is, without its password."""
    return " ".join(f"{name}={options[name]}" for name in ("host", "port", "dbname", "user") if name in options)


def look_after(engine: sa.Engine, deadline: float) -> Doubt:
    """Keep an engine's connections alive, on the primary, and fit for whatever stands in front of it."""
    doubt = Doubt()

    def note(connection: WatchedConnection, _record: Any) -> None:
        connection.deadline, connection.doubt = deadline, doubt

    sa.event.listen(engine, "do_connect", _connect)
    sa.event.listen(engine, "connect", note)
    sa.event.listen(engine, "checkout", _test_if_idle)
    sa.event.listen(engine, "handle_error", _leave_if_read_only)
    return doubt


async def state_isolation(connection: psycopg.AsyncConnection[Any]) -> None:
    """For the queue's own connections, whose transactions the driver begins."""
    await connection.execute(_ISO_DATES)
    await connection.commit()
    await connection.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED)


def is_pooled(connection: sa.Connection) -> bool:
    """Whether a pooler such as PgBouncer may give each transaction another session."""
    return bool(connection.info["is_pooled"])


def _has_stray_at(parts: re.Match[str]) -> bool:
    keys = [pair.partition("=")[0] for pair in (parts["query"] or "").split("&") if "@" in pair]
    return "@" in parts["hosts"] or "/" in (parts["dbname"] or "").partition("@")[2] or not set(keys) <= set(_KEYWORDS)


def _host_and_port(text: str) -> tuple[str, str]:
    parts = _HOST_AND_PORT.fullmatch(text)
    return (parts["address"] or parts["name"], parts["port"] or "") if parts else (text, "")


def _connect(_dialect: sa.Dialect, record: Any, _arguments: Any, options: Options) -> psycopg.Connection[Any]:
    """Prefer a host that takes writes. With none, one that is read-only can still answer reads."""
    connection, is_read_only = _open(options)
    if is_read_only and "target_session_attrs" not in options:
        with contextlib.suppress(psycopg.OperationalError):
            primary, _ = _open(options | ON_THE_PRIMARY)
            connection.close()
            connection = primary
    if has_pooler := connection.session is None:
        connection.prepare_threshold = None  # A prepared statement belongs to one session.
    else:  # A pooler would pass the setting on to others. There, only transactions state their level.
        connection.execute("SET default_transaction_isolation = 'read committed'")
        connection.execute("SET jit = off")  # Before a table is analysed, compiling a look-up takes 10 ms each time.
    record.info["is_pooled"] = has_pooler
    return connection


def _open(options: Options) -> tuple[WatchedConnection, bool]:
    """Also say whether it is read-only. A pooler greets its client with a process id of its own making."""
    connection = WatchedConnection.connect(**options)
    connection.execute(_ISO_DATES)
    [(read_only, pid, began)] = connection.execute(
        "SELECT current_setting('transaction_read_only'), pg_backend_pid(),"
        " (SELECT backend_start::text FROM pg_stat_activity WHERE pid = pg_backend_pid())"
    )
    connection.options, connection.session = options, (pid, began) if pid == connection.info.backend_pid else None
    return connection, read_only == "on"


def _test_if_idle(connection: psycopg.Connection[Any], record: Any, _proxy: Any) -> None:
    """Replace all connections if one died unused. Testing a busy one too would double the cost of a query."""
    moment = time.monotonic()
    if moment - record.info.get("used_at", moment) > _TRUSTED_SECONDS:
        try:
            connection.execute("SELECT 1")
        except psycopg.Error:
            raise sa.exc.InvalidatePoolError from None
    record.info["used_at"] = moment


def _leave_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """After a failover, the former primary may go on answering. This replaces every connection in the pool."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
