"""Structured logs on standard error. They hold no keys and no feature values."""

import contextlib
import logging
import os
import traceback
import warnings
from typing import Any

import orjson
import structlog

from treestill_service._platform.settings import Settings

log = structlog.get_logger()

_STANDARD_ERROR = 2


def configure_logs(settings: Settings) -> None:
    """Write one line per event: JSON, or plain text when a person is watching."""
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and os.isatty(_STANDARD_ERROR))
    renderer = structlog.dev.ConsoleRenderer() if as_text else structlog.processors.JSONRenderer(_to_json)
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _LineWriter(),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=max(level, logging.WARNING), force=True)
    # Its warnings quote bytes of a malformed upload.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    warnings.showwarning = _log_warning


def log_failure(event: str, error: BaseException) -> None:
    """Log an error's type and place. Its message stays out, since it may quote a feature value."""
    frames = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    log.error(event, error=type(error).__name__, frames=frames[-12:])


def _log_warning(message: object, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any) -> None:
    """The message stays out, since a table's reader may quote a cell in it."""
    log.warning("library_warning", warning=category.__name__, place=f"{filename}:{lineno}")


def _to_json(event: Any, **_options: Any) -> str:
    return orjson.dumps(event, default=str).decode()


class _LineWriter:
    """One system call a line, so that processes' lines never mix. A full disk loses the line, and not the request."""

    def msg(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(_STANDARD_ERROR, f"{line}\n".encode(errors="replace"))

    debug = info = warning = error = msg


class _LibraryHandler(logging.Handler):
    """Passes the libraries' warnings into the same stream."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = {"error": record.exc_info[0].__name__} if record.exc_info and record.exc_info[0] else {}
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        # On its later lines, asyncio prints the objects concerned, an error's message among them.
        message = record.getMessage().partition("\n")[0]
        log.log(level, "library_message", logger=record.name, message=message, **cause)
