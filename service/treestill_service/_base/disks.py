"""How much room is left where this process writes."""

import contextlib
import os
import tempfile
from pathlib import Path

# Less than this cannot be counted on to hold one request's commit.
_FULL_BYTES = 2**20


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
