"""Lets a request be sent again without storing anything twice."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import orjson
import sqlalchemy as sa

from treestill_service._base.ids import now
from treestill_service._base.problems import Problem
from treestill_service._store.database import upsert
from treestill_service._store.tables import idempotency_keys


@dataclass(frozen=True)
class IdempotencyKey:
    """A client's key, with the hash of the request that came with it. Each API key has its own."""

    owner: str
    key: str
    request_sha256: str

    @classmethod
    def of(cls, owner: str | None, key: str, request: Any) -> Self:
        try:
            content = orjson.dumps(request, option=orjson.OPT_SORT_KEYS)
        except orjson.JSONEncodeError:
            raise Problem(422, "invalid_request", "The request is too deeply nested to be stored.") from None
        return cls(owner or "", key, hashlib.sha256(content).hexdigest())

    def claim(self, connection: sa.Connection, ids: list[str]) -> bool:
        """Tie the key to the records that this transaction stores. False if another request has it."""
        claim = upsert(connection, idempotency_keys).values(**vars(self), result={"ids": ids}, created_at=now())
        return connection.scalar(claim.on_conflict_do_nothing().returning(idempotency_keys.c.key)) is not None

    def recall(self, connection: sa.Connection) -> list[str]:
        """Return the ids of the records that the first request with this key made: none if there was none."""
        first = connection.execute(sa.select(idempotency_keys).filter_by(owner=self.owner, key=self.key)).first()
        if first is None:
            return []
        if first.request_sha256 != self.request_sha256:
            cure = "Use a new key for each request, and the same one only to retry it."
            raise Problem(422, "idempotency_key_reused", f"This Idempotency-Key came with another request. {cure}")
        return list(first.result["ids"])
