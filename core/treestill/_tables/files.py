"""Opens a table's bytes: a file, what a compressed one holds, or the parts in a folder."""

import bz2
import gzip
import io
import lzma
import mmap
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

import pyarrow as pa

from treestill._base.errors import ConfigError, DataError
from treestill._base.wording import pasteable, quoted
from treestill._tables.raw import Request

File = Any  # A path, or an Arrow buffer of what was unpacked.

_BLOCK = 2**20
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}


def open_binary(file: File) -> IO[bytes]:
    return file.open("rb") if isinstance(file, Path) else pa.BufferReader(file)


def size_of(file: File) -> int:
    return file.stat().st_size if isinstance(file, Path) else len(file)


def start_of(file: File) -> bytes:
    with open_binary(file) as binary:
        return binary.read(512)


@contextmanager
def open_text(file: File, encoding: str | None) -> Iterator[TextIO]:
    """Yield the file's text after any byte order mark."""
    with open_binary(file) as binary:
        try:
            text = io.TextIOWrapper(binary, encoding or "utf-8", newline="")
        except (LookupError, ValueError):
            raise ConfigError(
                f"Config key 'encoding': {quoted(encoding)} is not a text encoding. Use a name such as 'cp1252'."
            ) from None
        try:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
        except UnicodeDecodeError as error:
            raise not_text(encoding, f"the byte 0x{error.object[error.start]:02x} cannot be decoded") from None
        except UnicodeError:
            raise not_text(encoding, "it cannot be decoded") from None


def not_text(encoding: str | None, sign: str) -> DataError:
    western, unicode = {"encoding": "cp1252"}, {"encoding": "utf-16"}
    return DataError(
        f"The table is not {encoding or 'UTF-8'} text: {sign}. Save it as UTF-8 (in Excel, 'CSV UTF-8'), or name its "
        "encoding.",
        cure=f"The config is {pasteable(**western)} for Excel's CSV in Western Europe and the Americas, "
        f"{pasteable(**unicode)} for its 'Unicode Text'.",
        choices=[western, unicode],
    )


def contents(path: Path, request: Request) -> dict[str, File]:
    """Return the files that a path holds, by their names within it. A plain file, or a workbook, holds itself."""
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        files = _without_markers(files)
        request.check_size(sum(map(size_of, files.values())))
        return files
    request.check_size(size := size_of(path))
    start = start_of(path)
    try:
        for signature, decompressor in _DECOMPRESSORS.items():
            if start.startswith(signature):
                with path.open("rb") as packed:
                    return _unpacked({"": partial(decompressor, packed)}, size, request)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with zipfile.ZipFile(path) as archive:
                if not {"xl/workbook.xml", "[Content_Types].xml", "mimetype"} & {*archive.namelist()}:
                    members = {name: partial(archive.open, name) for name in archive.namelist() if name[-1:] != "/"}
                    return _unpacked(_without_markers(members), size, request)
    except (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        raise DataError("The archive or workbook is damaged, incomplete or encrypted. Write it again.") from error
    return {"": path}


def _without_markers(files: Mapping[str, Any]) -> dict[str, Any]:
    """Writers leave such files as _SUCCESS, .crc and __MACOSX beside the data."""
    paths = {name: PurePosixPath(name).parts for name in sorted(files)}
    if any("_delta_log" in steps for steps in paths.values()):
        raise DataError("The table is a Delta table, whose folder also holds deleted rows. Write it as plain Parquet.")
    return {
        name: files[name]
        for name, steps in paths.items()
        if not any(step.startswith(("_", ".")) and "=" not in step for step in steps)
    }


def _unpacked(members: Mapping[str, Callable[[], Any]], packed_size: int, request: Request) -> dict[str, File]:
    """The copy on disk has no name, so that not even a killed process leaves rows behind."""
    with tempfile.TemporaryFile() as copy:
        spans = {}
        for name, open_member in members.items():
            first = copy.tell()
            with open_member() as member:
                while block := member.read(_BLOCK):
                    request.check_unpacked(copy.tell() + len(block), packed_size)
                    copy.write(block)
            spans[name] = first, copy.tell() - first
        copy.flush()
        whole = pa.py_buffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b"")
    return {name: whole.slice(*span) for name, span in spans.items()}
