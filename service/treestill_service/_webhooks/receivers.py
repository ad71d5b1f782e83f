"""The operator's file of receivers, and how a message to one is signed: as Standard Webhooks."""

import base64
import hmac
import os
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, HttpUrl, StringConstraints

from treestill_service._journal.shapes import EntryKind
from treestill_service._platform.names import MODELS_PATTERN, NAME_PATTERN
from treestill_service._platform.settings import operators_file

_SHORTEST_SECRET = 16


class Receiver(BaseModel, extra="forbid"):
    name: str = Field(pattern=NAME_PATTERN)
    url: HttpUrl = Field(repr=False)
    secret_variable: str
    kinds: frozenset[EntryKind] | None = Field(None, min_length=1)
    models: frozenset[Annotated[str, StringConstraints(pattern=MODELS_PATTERN)]] | None = Field(None, min_length=1)

    @cached_property
    def secret(self) -> bytes:
        text = os.environ.get(self.secret_variable, "").strip().removeprefix("whsec_").rstrip("=")
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            return b""

    def headers(self, message_id: str, seconds: int, body: bytes) -> dict[str, str]:
        signature = hmac.digest(self.secret, f"{message_id}.{seconds}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(seconds),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


class _File(BaseModel, extra="forbid"):
    webhooks: list[Receiver] = []


def read_receivers(path: Path) -> list[Receiver]:
    with operators_file("WEBHOOKS_FILE", path) as document:
        receivers = _File.model_validate(document).webhooks
        if len({receiver.name for receiver in receivers}) < len(receivers):
            raise ValueError("two webhooks have one name")
        for weak in (receiver for receiver in receivers if len(receiver.secret) < _SHORTEST_SECRET):
            wanted = f"whsec_ and then {_SHORTEST_SECRET} or more random bytes in base64"
            raise ValueError(f"the variable that is the secret_variable of '{weak.name}' must hold {wanted}")
    return receivers
