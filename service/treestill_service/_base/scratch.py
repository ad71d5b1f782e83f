"""Temporary files. They can hold personal data, so what a killed process leaves is removed by the next one."""

import contextlib
import fcntl
import multiprocessing.util
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "treestill-scratch-"
_HELD = "held"
_CACHE_HOME = "XDG_CACHE_HOME"
# A socket's path may have 103 bytes, and multiprocessing adds 32 to its directory's.
_LONGEST_SOCKET_HOME = 71


@contextlib.contextmanager
def scratch_directory() -> Iterator[Path]:
    """Make a private directory, which is locked for as long as it is in use."""
    directory = Path(tempfile.mkdtemp(prefix=_PREFIX))
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        (directory / _HELD).touch()
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        os.close(descriptor)


@contextlib.contextmanager
def writable_cache_home() -> Iterator[None]:
    """Lend a cache directory to an account without one. With nowhere to write, Numba refuses to load a kernel."""
    with contextlib.ExitStack() as stack:
        try:
            home = Path(os.environ.get(_CACHE_HOME) or Path.home() / ".cache")
            home.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=home).close()
        except (OSError, RuntimeError):
            os.environ[_CACHE_HOME] = str(stack.enter_context(scratch_directory()))
        yield


def place_sockets() -> None:
    """Keep the fork server's socket out of a TMPDIR that is too deep for it. Call this before threads start."""
    usual = tempfile.gettempdir()
    if len(os.fsencode(usual)) > _LONGEST_SOCKET_HOME:
        tempfile.tempdir = "/tmp"
        try:
            multiprocessing.util.get_temp_dir()  # It keeps its first answer.
        finally:
            tempfile.tempdir = usual


def remove_abandoned_scratch() -> None:
    """Remove the directories that were once locked, and whose lock died with its process."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if (directory / _HELD).exists():
                descriptor = os.open(directory, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(directory)
