"""The black box's label for each explanation, kept beside the body for look-ups, and erased with it."""

import contextlib
from collections.abc import Collection, Mapping

import orjson
import sqlalchemy as sa

from treestill_service._store.tables import explanation_labels

_LONGEST = 256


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
