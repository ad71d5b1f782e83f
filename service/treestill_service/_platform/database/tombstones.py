"""What a client is told of an erasure."""

from typing import Any

import sqlalchemy as sa

from treestill_service._governance.shapes import Tombstone


def tombstone_document(row: sa.Row[Any]) -> Tombstone:
    return Tombstone.model_validate(row._asdict())
