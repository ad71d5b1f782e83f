"""Starts a model's process by forking one that has already done the imports, which take most of a start."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

# The child gets no other variables, as the parent's may hold passwords.
_INHERITED = ("PATH", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LOCPATH")
# Each further thread or arena reserves address space, which the memory limit counts.
_SETTINGS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1", "LC_CTYPE": "C.UTF-8"}
START_SECONDS = 60  # For Python and its imports, which are not the model's doing.


def spawn(descriptors: Sequence[int], last_argument: int | str) -> subprocess.Popen[bytes]:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _SETTINGS
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "treestill._blackbox.child", *map(str, [*descriptors, last_argument])],
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        process_group=0,  # Ctrl-C is the parent's to handle. A session of its own would void its niceness.
    )


class Forked:
    """Stands in for a `Popen`. Only the nursery could learn the exit status, so the lifeline shows the end."""

    returncode = 0

    def __init__(self, lifeline: socket.socket) -> None:
        self._lifeline = lifeline
        lifeline.settimeout(START_SECONDS)
        self._pid = int(lifeline.recv(32) or 0)  # It is sent before the model is read.

    def poll(self) -> int | None:
        watch = select.poll()
        with contextlib.suppress(ValueError):  # It has been closed.
            watch.register(self._lifeline, select.POLLHUP)
            return 0 if watch.poll(0) or not self._pid else None
        return 0

    def kill(self) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.recv(1)


class Nursery:
    """Its process starts when first needed. It never reads a model or a row, so its forks share nothing of theirs."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()

    def fork(self, descriptors: Sequence[int], memory_bytes: int) -> None:
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self.close()
                orders, theirs = socket.socketpair()
                with theirs:
                    self._running = spawn([theirs.fileno()], "nursery"), orders
            socket.send_fds(self._running[1], [b"%32d" % memory_bytes], descriptors)

    def close(self) -> None:
        with self._lock:
            if self._running:
                (process, orders), self._running = self._running, None
                orders.close()
                process.kill()
                process.wait()
