"""The Idempotency-Key header. It is read by hand, which costs the busiest route nothing when it is absent."""

import re
from typing import Any

from fastapi import Request

from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._store.idempotency import IdempotencyKey

_PATTERN = "^[ -~]{1,255}$"

HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Send the same request with the same key again, and it gets the first answer and stores nothing.",
    "schema": {"type": "string", "pattern": _PATTERN},
}


def idempotency_key(request: Request, principal: Principal, content: Any) -> IdempotencyKey | None:
    """`content` is whatever of the body makes this request what it is."""
    key = request.headers.get("idempotency-key")
    if key is None:
        return None
    if not re.fullmatch(_PATTERN, key):
        raise Problem(422, "invalid_request", "An Idempotency-Key is 1 to 255 ASCII characters, such as a UUID.")
    return IdempotencyKey.of(principal.name, key, [request.url.path, sorted(request.query_params.items()), content])
