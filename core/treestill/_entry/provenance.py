"""What went into a distillation, in enough detail to run it again."""

import hashlib
import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from treestill._inputs.tables.column import Table

_LIBRARIES = ("treestill", "numpy", "scipy", "numba", "scikit-learn", "pandas", "pyarrow", "onnx", "onnxruntime")


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def file_sha256(source: Any) -> str | None:
    """Return the hash of a file given by its path or its bytes, and None for anything else."""
    if isinstance(source, bytes | bytearray | memoryview):
        return hashlib.sha256(source).hexdigest()
    if not isinstance(source, str | os.PathLike):
        return None
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def table_sha256(source: Any, table: Table) -> str:
    """Return the hash of a table's file or, if it came from memory, of the columns that were read."""
    if (of_file := file_sha256(source)) is not None:
        return of_file
    digest = hashlib.sha256()
    for name, values in (table.extra | table.columns).items():
        digest.update(repr(name).encode())
        digest.update(pd.util.hash_array(values).tobytes())
    return digest.hexdigest()
