"""Temporary files. They can hold personal data, so what a killed process leaves is removed by the next one."""

import contextlib
import fcntl
import multiprocessing.util
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from treestill._base import ConfigError

_PREFIX = "treestill-scratch-"
# Other programs have directories like multiprocessing's. This file marks ours.
_MARK = "treestill"
_SHORT_HOME = "/tmp"
_CACHE_HOME = "XDG_CACHE_HOME"
_KERNELS = "NUMBA_CACHE_DIR"
# A socket's path may have 103 bytes, and multiprocessing adds 32 to its directory's.
_LONGEST_SOCKET_HOME = 71
# Less than this cannot be counted on to hold one request's commit.
_FULL_BYTES = 2**20


@contextlib.contextmanager
def scratch_directory() -> Iterator[Path]:
    """Make a private directory, which is locked for as long as it is in use."""
    directory, descriptor = _make_locked()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        os.close(descriptor)


@contextlib.contextmanager
def writable_cache_home() -> Iterator[None]:
    """Lend a cache directory to an account without one. With nowhere to write, Numba refuses to load a kernel.

    Nor does it read a cache that it cannot write to, as the image's is for any other user. So that one is copied.
    """
    with contextlib.ExitStack() as stack:
        if (kernels := os.environ.get(_KERNELS)) and os.access(kernels, os.R_OK) and not os.access(kernels, os.W_OK):
            with contextlib.suppress(OSError):  # Then they are compiled again.
                os.environ[_KERNELS] = str(_writable_copy(Path(kernels), stack.enter_context(scratch_directory())))
        try:
            home = Path(os.environ.get(_CACHE_HOME) or Path.home() / ".cache")
            home.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=home).close()
        except (OSError, RuntimeError):
            os.environ[_CACHE_HOME] = str(stack.enter_context(scratch_directory()))
        yield


def place_sockets() -> None:
    """Make the fork server's directory, outside a TMPDIR too deep for its socket. Call this before threads start."""
    try:
        directory = _socket_directory()
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_SH)  # Until this process ends.
        (directory / _MARK).touch()
    except OSError as error:
        cure = "Set TMPDIR to a directory that this user can write to, and that has room."
        raise ConfigError(f"Cannot make temporary files: {error.strerror}. {cure}") from None


def remove_abandoned_scratch() -> None:
    """Remove each directory that nobody has locked. Nothing inside one decides that, so a half-removed one goes too."""
    home = Path(tempfile.gettempdir())
    sockets = (mark.parent for place in {home, Path(_SHORT_HOME)} for mark in place.glob(f"pymp-*/{_MARK}"))
    for directory in (*home.glob(f"{_PREFIX}*"), *sockets):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(directory)


def _socket_directory() -> Path:
    usual = tempfile.gettempdir()
    if len(os.fsencode(usual)) > _LONGEST_SOCKET_HOME:
        tempfile.tempdir = _SHORT_HOME
    try:
        return Path(multiprocessing.util.get_temp_dir())  # It keeps its first answer.
    finally:
        tempfile.tempdir = usual


def _writable_copy(source: Path, directory: Path) -> Path:
    """`copytree` would copy the permissions too."""
    for file in filter(Path.is_file, source.rglob("*")):
        copy = directory / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return directory


def _make_locked() -> tuple[Path, int]:
    """Until it is locked, a new directory looks abandoned. If it is removed in that moment, make another."""
    while True:
        directory = Path(tempfile.mkdtemp(prefix=_PREFIX))
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(directory, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if directory.exists():
                return directory, descriptor
            os.close(descriptor)


def free_bytes(database_file: Path | None) -> dict[str, int]:
    """Measure the `temporary` disk, and that of a SQLite `database`. One that states no size is left out."""
    free = {}
    for disk, path in {"temporary": tempfile.tempdir, "database": database_file}.items():
        with contextlib.suppress(OSError):
            if path is not None and (usage := os.statvfs(path)).f_blocks:
                # Some blocks are kept for root.
                free[disk] = usage.f_frsize * (usage.f_bavail if os.geteuid() else usage.f_bfree)
    return free


def full_disks(database_file: Path | None) -> set[str]:
    return {disk for disk, free in free_bytes(database_file).items() if free < _FULL_BYTES}
