"""Explanations' bodies, which are read back as the very bytes that were sent. Each can be erased alone.

A body is its facts, with the key of the wording that its version's bodies share. Or it is its text: earlier releases
stored that, and a withdrawal leaves it. Each is compressed with a dictionary, of which not one byte may change.
"""

import contextlib
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import orjson
import sqlalchemy as sa
import zstandard
from cachetools import LRUCache
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from treestill._base import TreestillError
from treestill._explain import KEY_BYTES, Recorder, key_of
from treestill_service._platform.database.tables import explanation_bodies, explanation_labels, wordings

_PHRASES = Path(__file__).with_name("body_phrases.txt").read_bytes()
_PHRASES_OF_FACTS = (
    bytes(32) + b"\xff" * 8 + b"?" * 16 + b'{"retrospective":true,"as_of":"alias":"production",'
    b'{"approval":"approved","gate":"passed","waived":false}},[",'
    b'{"version_standing":{"approval":null,"gate":null,"waived":false}},[],null,null,null],null,{}]'
)
_LONGEST = 256
FACTS = b"\x03"  # No text, and no Zstandard frame, starts so.
_KEY_ENDS = len(FACTS) + KEY_BYTES
_DAMAGE = (zstandard.ZstdError, TreestillError, ValueError, LookupError, TypeError, AttributeError, MemoryError)
_recorders: LRUCache[bytes, Recorder] = LRUCache(64)
_recorders_lock = threading.Lock()

Stored = bytes | str | None


class _Codec(threading.local):
    def __init__(self) -> None:
        phrases = zstandard.ZstdCompressionDict(_PHRASES, zstandard.DICT_TYPE_RAWCONTENT)
        self.compress = zstandard.ZstdCompressor(level=1, dict_data=phrases).compress
        self.decompress = zstandard.ZstdDecompressor(phrases).decompress
        phrases = zstandard.ZstdCompressionDict(_PHRASES_OF_FACTS, zstandard.DICT_TYPE_RAWCONTENT)
        bare = zstandard.FORMAT_ZSTD1_MAGICLESS
        tight = zstandard.ZstdCompressionParameters.from_level(5, source_size=1024, format=bare)
        phrases.precompute_compress(compression_params=tight)
        self.compress_facts = zstandard.ZstdCompressor(compression_params=tight, dict_data=phrases).compress
        self.decompress_facts = zstandard.ZstdDecompressor(phrases, format=bare).decompress


_codec = _Codec()


def packed(body: bytes) -> bytes:
    return _codec.compress(body)


def unpacked(stored: bytes | str) -> str:
    """A damaged frame comes back as nonsense, which no hash fits, so that an audit names it and goes on."""
    if isinstance(stored, str):
        return stored
    try:
        is_frame = stored.startswith(zstandard.FRAME_HEADER)
        text = _codec.decompress(stored, allow_extra_data=False) if is_frame else stored
        return stored.hex() if text.startswith(FACTS) else text.decode()
    except (zstandard.ZstdError, UnicodeError, MemoryError):
        return stored.hex()


def stored_form(dialect: str) -> str:
    """Return SQL for what `unpacked` takes. Earlier releases stored plain text, and those rows never change."""
    plain = "convert_to(explanation_bodies.body, 'UTF8')" if dialect == "postgresql" else "explanation_bodies.body"
    return f"CASE WHEN explanation_bodies.body = '' THEN explanation_bodies.packed ELSE {plain} END"


def packed_facts(recorder: Recorder, records: Sequence[bytes]) -> list[bytes]:
    opening, compress = FACTS + recorder.key, _codec.compress_facts
    return [opening + compress(record) for record in records]


def unpacked_facts(stored: bytes) -> bytes:
    return _codec.decompress_facts(stored[_KEY_ENDS:], allow_extra_data=False)


def recorder_of(context: bytes) -> Recorder:
    with _recorders_lock:
        return _recorders.get(key := key_of(context)) or _recorders.setdefault(key, Recorder(context))


def texts_of(connection: sa.Connection, stored: Mapping[str, Stored]) -> dict[str, str]:
    """Return each body by its id, in the same order, less those that are erased."""
    made = _read(connection, stored, "texts")
    return {own: text if isinstance(text, str) else text.decode() for own, text in made.items()}


def members_of(
    connection: sa.Connection, stored: Mapping[str, Stored], which: Literal["decisions", "letters"]
) -> dict[str, dict[str, Any]]:
    """Likewise, parsed, and with at least the members that this method of `Recorder` gives. Damage leaves none."""
    made = _read(connection, stored, which)
    return {own: _parsed(body) if isinstance(body, str) else body for own, body in made.items()}


def _parsed(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError):
        return dict(orjson.loads(text))
    return {}


def _read(connection: sa.Connection, stored: Mapping[str, Stored], method: str) -> dict[str, Any]:
    made: dict[str, Any] = {}
    by_key: dict[bytes, dict[str, bytes]] = {}
    for own, body in stored.items():
        if isinstance(body, bytes) and body.startswith(FACTS):
            made[own] = by_key.setdefault(body[1:_KEY_ENDS], {})[own] = body
        elif body is not None:
            made[own] = unpacked(body)
    for key, bodies in by_key.items():
        if recorder := _find_recorder(connection, key):
            made |= _worded(recorder, bodies, method)
            continue
        # Its version has been withdrawn this instant, and the bodies have become text.
        now = connection.execute(sa.select(explanation_bodies.c.id, STORED).where(explanation_bodies.c.id.in_(bodies)))
        made = {own: body for own, body in made.items() if own not in bodies} | {
            own: unpacked(body) for own, body in now if body
        }
    return {own: made[own] for own in stored if own in made}


def _worded(recorder: Recorder, bodies: Mapping[str, bytes], method: str) -> dict[str, Any]:
    try:
        unpacked_rows = recorder.unpack([*bodies], [*map(unpacked_facts, bodies.values())])
        return dict(zip(bodies, getattr(recorder, method)(*unpacked_rows), strict=True))
    except _DAMAGE:
        if len(bodies) == 1:
            return {own: body.hex() for own, body in bodies.items()}
        return {own: _worded(recorder, {own: body}, method)[own] for own, body in bodies.items()}


def _find_recorder(connection: sa.Connection, key: bytes) -> Recorder | None:
    with _recorders_lock:
        if known := _recorders.get(key):
            return known
    context = connection.scalar(sa.select(wordings.c.context).filter_by(key=key.hex()))
    return recorder_of(context) if isinstance(context, bytes) and key_of(context) == key else None


class _Body(sa.FunctionElement[Stored]):
    inherit_cache = True


@compiles(_Body)
def _compile(_element: _Body, compiler: SQLCompiler, **_options: Any) -> str:
    return stored_form(compiler.dialect.name)


# Select this for `texts_of` or `members_of`.
STORED = _Body(explanation_bodies.c.body).label("body")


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
