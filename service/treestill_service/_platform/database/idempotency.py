"""Lets a request be sent again without storing anything twice."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import orjson
import sqlalchemy as sa

from treestill_service._governance.shapes import Tombstone
from treestill_service._platform.database.connections import upsert
from treestill_service._platform.database.tables import idempotency_keys, tombstones
from treestill_service._platform.ids import now, timestamp
from treestill_service._platform.problems import Problem


@dataclass(frozen=True)
class IdempotencyKey:
    """A client's key, with the hash of the request that came with it. Each API key has its own.

    The key is stored only as a hash, and salts the request's. So the database alone confirms no guess at a request.
    """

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
        claim = upsert(connection, idempotency_keys).values(**self.columns(ids), created_at=now())
        return connection.scalar(claim.on_conflict_do_nothing().returning(idempotency_keys.c.key)) is not None

    def columns(self, ids: list[str]) -> dict[str, Any]:
        return self._row | {"request_sha256": self._salted, "result": {"ids": ids}, "first_id": ids[0]}

    def recall(self, connection: sa.Connection) -> list[str]:
        """Return the ids of the records that the first request with this key made: none if there was none."""
        first = connection.execute(sa.select(idempotency_keys).filter_by(**self._row)).first()
        if first is None:
            return []
        if first.tombstone_id is not None:
            raise _erased(connection, first.tombstone_id)
        if first.request_sha256 != self._salted:
            cure = "Use a new key for each request, and the same one only to retry it."
            raise Problem(422, "idempotency_key_reused", f"This Idempotency-Key came with another request. {cure}")
        return list(first.result["ids"])

    @property
    def fingerprint(self) -> str:
        """The same for a request and its retries."""
        return f"{self._salted} {self.owner}"

    @property
    def _row(self) -> dict[str, Any]:
        return {"owner": self.owner, "key": hashlib.sha256(self.key.encode()).hexdigest()}

    @property
    def _salted(self) -> str:
        return hashlib.sha256(f"{self.key}{self.request_sha256}".encode()).hexdigest()


def _erased(connection: sa.Connection, tombstone_id: str) -> Problem:
    stone = Tombstone.model_validate(connection.execute(sa.select(tombstones).filter_by(id=tombstone_id)).one())
    detail = f"A row that was first sent with this Idempotency-Key was erased at {timestamp(stone.created_at)}"
    return Problem(410, "explanation_erased", f"{detail}: {stone.reason}", {"tombstone": stone.model_dump(mode="json")})
