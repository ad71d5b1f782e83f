"""The one place where an error becomes a status, a stable code and a message."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator
from typing import Any

import psycopg
import sqlalchemy.exc

from treestill._base import LimitError, TreestillError
from treestill_service._platform.logs import log, log_failure
from treestill_service._platform.metrics import STORAGE_FULL
from treestill_service._platform.settings import variable_of

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUTAGES = (
    sqlalchemy.exc.OperationalError,
    sqlalchemy.exc.InterfaceError,
    sqlalchemy.exc.TimeoutError,
    psycopg.OperationalError,
    psycopg.errors.ReadOnlySqlTransaction,  # As on a former primary, in the middle of a failover.
    psycopg.errors.IdleInTransactionSessionTimeout,
)


class Problem(TreestillError):
    """A refusal by the service. `extra` adds members to the problem document. A page leaves out the `cure`."""

    def __init__(
        self, status: int, code: str, detail: str, extra: dict[str, Any] | None = None, cure: str = ""
    ) -> None:
        if cure:
            detail, extra = f"{detail} {cure}", {"cause": detail, "cure": cure} | (extra or {})
        super().__init__(detail, code)
        self.status = status
        self.detail, self.extra = _as_unicode(detail), _as_unicode(extra or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self.status, self.code, self.detail, self.extra)

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed if it is sent again later."""
        return self.status in (429, 503)


def problem_of(error: BaseException) -> Problem:
    """Say what a client is told of `error`. One that was not foreseen is logged, and its message withheld."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, TreestillError):
        return Problem(
            413 if isinstance(error, LimitError) else 422, error.code, error.worded(variable_of), error.fields
        )
    drivers_error = getattr(error, "orig", error)
    if _is_full_disk(drivers_error):
        log_failure("storage_full", error)
        STORAGE_FULL.inc()
        return Problem(507, "storage_full", "The server's disk is full, so this was not stored. Free space, and retry.")
    if isinstance(error, _OUTAGES) or isinstance(drivers_error, _OUTAGES):
        return Problem(503, "database_unavailable", "The database is not answering. Try again in a few seconds.")
    log_failure("unexpected_error", error)
    return Problem(500, "internal_error", "Treestill met an unexpected error. The server's log says where.")


@contextlib.contextmanager
def warning_of(event: str, **context: str) -> Iterator[None]:
    """For a background loop, which must outlive any failure: log the error's code, and go on."""
    try:
        yield
    except Exception as error:
        log.warning(event, code=problem_of(error).code, **context)


def _as_unicode(value: Any) -> Any:
    """A quoted cell, or a column's name, may hold half of a character."""
    if isinstance(value, dict):
        return {_as_unicode(key): _as_unicode(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_as_unicode, value)]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _is_full_disk(error: object) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    return isinstance(error, psycopg.errors.DiskFull) or (isinstance(error, OSError) and error.errno in _NO_ROOM)
