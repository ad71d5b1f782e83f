"""Explanations' bodies, which are stored compressed and read back as the very bytes that were sent.

Each is a Zstandard frame of its own, so that it can be erased alone. The dictionary holds only Treestill's own keys
and phrases. Stored bodies cannot be read without it, so not one byte of it may change.
"""

import contextlib
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
import zstandard
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from treestill_service._platform.database.tables import explanation_bodies, explanation_labels

_PHRASES = Path(__file__).with_name("body_phrases.txt").read_bytes()
_LONGEST = 256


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


def spelt_label(label: object) -> str | None:
    """Return a label as a query spells it: text as it is, and anything else as JSON."""
    text = label if isinstance(label, str) else orjson.dumps(label).decode()
    # Postgres can neither hold a NUL nor index a long value, and no query may have either.
    return text if label is not None and len(text) <= _LONGEST and "\x00" not in text else None


def label_of(body: bytes | None) -> str | None:
    if body is None or b'"black_box":{' not in body:  # Bodies are compact, and this is quicker than parsing.
        return None
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return spelt_label(orjson.loads(body)["black_box"]["label"])
    return None


def insert_labels(connection: sa.Connection, bodies: Mapping[str, bytes | None]) -> None:
    labels = ({"id": explanation_id, "label": label_of(body)} for explanation_id, body in bodies.items())
    if rows := [row for row in labels if row["label"] is not None]:
        connection.execute(explanation_labels.insert(), rows)


def stored_labels(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    return dict(connection.execute(sa.select(explanation_labels).where(explanation_labels.c.id.in_(ids))).all())
