"""Reads a form that has no files, and tells when one is sent twice."""

import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.requests import ClientDisconnect

from treestill._base import size_in_words
from treestill_service._base.principals import Principal
from treestill_service._base.problems import Problem
from treestill_service._http.json_bodies import declared_length, too_long
from treestill_service._http.routing import runtime_of
from treestill_service._store.idempotency import IdempotencyKey

ROW_FORM_BYTES = 4 * 2**20
_FIELDS_PER_COLUMN = 20
_WHOLE_ROWS = ("row", "offer")


async def read_fields(request: Request, most_bytes: int) -> dict[str, str]:
    """A browser always declares a form's length, so nothing need be read to refuse one."""
    if "transfer-encoding" in request.headers or declared_length(request) > most_bytes:
        limit = size_in_words(most_bytes)
        raise Problem(413, "limit_exceeded", f"The form must declare its length, which is at most {limit}.")
    try:
        return parse_fields(request, (await request.body()).decode(errors="replace"))
    except ClientDisconnect:
        raise Problem(400, "incomplete_request", "The connection closed before the form had arrived.") from None


def parse_fields(request: Request, text: str) -> dict[str, str]:
    settings = runtime_of(request).settings
    most = _FIELDS_PER_COLUMN * settings.max_table_columns
    if text.count("&") >= most:
        raise Problem(413, "limit_exceeded", f"The form is past the limit of {most:,} fields.")
    fields = dict(parse_qsl(text, keep_blank_values=True))
    for name, value in fields.items():
        if len(value) > settings.max_text_characters and name not in _WHOLE_ROWS:
            raise too_long("One of the form's fields", len(value), settings.max_text_characters)
    return fields


def new_token() -> str:
    return secrets.token_urlsafe()


def sent_once(principal: Principal, posted: Mapping[str, str], content: Any) -> IdempotencyKey | None:
    """A form with a `token` that is sent twice with the same content makes one record."""
    if not (token := posted.get("token")):
        return None
    digest = IdempotencyKey.of(principal.name, "", [token, content]).request_sha256
    return IdempotencyKey(principal.name or "", f"form {digest}", digest)
