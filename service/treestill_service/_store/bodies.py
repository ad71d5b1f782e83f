"""Explanations' bodies, which are stored compressed and read back as the very bytes that were sent.

Each is a Zstandard frame of its own, so that it can be erased alone. The dictionary holds only Treestill's own keys
and phrases. Stored bodies cannot be read without it, so not one byte of it may change.
"""

import threading
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import zstandard
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from treestill_service._store.tables import explanation_bodies

_PHRASES = Path(__file__).with_name("body_phrases.txt").read_bytes()


class _Codec(threading.local):
    def __init__(self) -> None:
        phrases = zstandard.ZstdCompressionDict(_PHRASES, zstandard.DICT_TYPE_RAWCONTENT)
        self.compress = zstandard.ZstdCompressor(level=1, dict_data=phrases).compress
        self.decompress = zstandard.ZstdDecompressor(phrases).decompress


_codec = _Codec()


def packed(body: bytes) -> bytes:
    return _codec.compress(body)


def unpacked(stored: bytes | str) -> str:
    """A damaged frame comes back as nonsense, which no hash fits, so that an audit names it and goes on."""
    if isinstance(stored, str):
        return stored
    try:
        is_frame = stored.startswith(zstandard.FRAME_HEADER)
        return (_codec.decompress(stored, allow_extra_data=False) if is_frame else stored).decode()
    except (zstandard.ZstdError, UnicodeError, MemoryError):
        return stored.hex()


def stored_form(dialect: str) -> str:
    """Return SQL for what `unpacked` takes. Earlier releases stored plain text, and those rows never change."""
    plain = "convert_to(explanation_bodies.body, 'UTF8')" if dialect == "postgresql" else "explanation_bodies.body"
    return f"CASE WHEN explanation_bodies.body = '' THEN explanation_bodies.packed ELSE {plain} END"


class _Unpacking(sa.TypeDecorator[str]):
    impl = sa.types.NullType
    cache_ok = True

    def process_result_value(self, value: bytes | str | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else unpacked(value)


class _Body(sa.FunctionElement[str]):
    type = _Unpacking()
    inherit_cache = True


@compiles(_Body)
def _compile(_element: _Body, compiler: SQLCompiler, **_options: Any) -> str:
    return stored_form(compiler.dialect.name)


# Select this for a body's text.
BODY = _Body(explanation_bodies.c.body).label("body")
