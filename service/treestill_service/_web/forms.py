"""Reads a form that has no files."""

from urllib.parse import parse_qsl

from fastapi import Request

from treestill._base import size_in_words
from treestill_service._base.problems import Problem
from treestill_service._http.routing import declared_length

ROW_FORM_BYTES = 4 * 2**20


async def read_fields(request: Request, most_bytes: int) -> dict[str, str]:
    """A browser always declares a form's length, so nothing need be read to refuse one."""
    if "transfer-encoding" in request.headers or declared_length(request) > most_bytes:
        limit = size_in_words(most_bytes)
        raise Problem(413, "limit_exceeded", f"The form must declare its length, which is at most {limit}.")
    return dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))
