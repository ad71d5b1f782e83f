"""Runs heavy work in a process that can be killed, and that never outlives its parent."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

import structlog

from treestill_service._platform.database.connections import Database
from treestill_service._platform.logs import configure_logs
from treestill_service._platform.problems import problem_of
from treestill_service._platform.scratch import scratch_directory
from treestill_service._platform.settings import Settings

Result = TypeVar("Result")

# Requests win the processor from jobs.
_NICENESS = 10
# What multiprocessing reports for a child whose fork server has died.
_NO_STATUS = 255

# Children are forked from a server that has already imported the numerical libraries, which takes seconds.
_processes = multiprocessing.get_context("forkserver")
# A child imports the main module of its parent again, and so the command.
_processes.set_forkserver_preload(["treestill_service._app.preload", "treestill_service._cli"])


@dataclass(frozen=True)
class Workshop:
    """What a function is given in a child. `directory` is removed afterwards, however the child ends."""

    settings: Settings
    database: Database
    directory: Path
    _pipe: Connection = field(repr=False)

    def report(self, share: float, stage: str) -> None:
        """Tell the parent how far the work has come."""
        self._pipe.send(("progress", (float(share), stage)))


class ChildDied(Exception):
    """The child ended without an answer: it crashed, or the system killed it. A negative `status` is a signal."""

    def __init__(self, status: int | None = None) -> None:
        self.status = status

    @property
    def suggests_memory(self) -> bool:
        """When memory runs out, the system kills a process. It does not make one exit."""
        return self.status is None or self.status < 0


class Child(Generic[Result]):
    """Runs `work(workshop, *arguments)`, a module-level function. Leaving the `with` block kills it."""

    result: Result

    def __init__(self, settings: Settings, work: Callable[..., Result], *arguments: Any) -> None:
        self.progress = (0.0, "starting")
        self._call = (settings, structlog.contextvars.get_contextvars(), work, arguments)

    def __enter__(self) -> Self:
        # The fork server would otherwise import from the working directory, where a user's file may shadow a module.
        os.environ["PYTHONSAFEPATH"] = "1"
        _leave_unusable_directory()
        with contextlib.ExitStack() as stack:
            directory = stack.enter_context(scratch_directory())
            self._pipe, theirs = _processes.Pipe(duplex=False)
            stack.enter_context(self._pipe)
            with theirs:
                self._process = _processes.Process(target=_run, args=(theirs, directory, *self._call))
                try:
                    self._process.start()
                except (EOFError, ConnectionError):  # The fork server was killed. The next child starts another.
                    raise ChildDied from None
            stack.callback(self._kill)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._cleanup.close()

    def poll(self, seconds: float) -> bool:
        """Wait for news, and say whether `result` is ready. Raises the work's `Problem`, or `ChildDied`."""
        while self._pipe.poll(seconds):
            try:
                kind, content = self._pipe.recv()
            except (EOFError, OSError):
                self._process.join(1)
                raise ChildDied(None if self._process.exitcode == _NO_STATUS else self._process.exitcode) from None
            if kind == "problem":
                raise content
            if kind == "result":
                self.result = content
                return True
            self.progress, seconds = content, 0
        return False

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(cast(int, self._process.pid), signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._process.close()


def _leave_unusable_directory() -> None:
    """A child starts by entering its parent's working directory, which may be another user's, or deleted."""
    try:
        os.chdir(Path.cwd())
    except OSError:
        os.chdir("/")


def _run(
    pipe: Connection,
    directory: Path,
    settings: Settings,
    log_context: dict[str, Any],
    work: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> None:
    os.setpgid(0, 0)  # Not a session: Linux may share the processor equally between those, whatever their niceness.
    os.nice(_NICENESS)
    # systemd sends SIGTERM to every process of a service, and the parent must be the one to say when work stops.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(OSError):  # When memory runs out, Linux should kill this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("500")
    os.set_inheritable(pipe.fileno(), False)
    threading.Thread(target=_end_with_parent, args=(directory,), daemon=True).start()
    configure_logs(settings)
    structlog.contextvars.bind_contextvars(**log_context)
    message: tuple[str, Any]
    try:
        with contextlib.closing(Database(settings)) as database:
            message = ("result", work(Workshop(settings, database, directory, pipe), *arguments))
    except Exception as error:
        message = ("problem", problem_of(error))
    with contextlib.suppress(BrokenPipeError):
        pipe.send(message)


def _end_with_parent(directory: Path) -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        shutil.rmtree(directory, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
