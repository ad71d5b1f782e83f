"""Reads JSON from a request strictly, and refuses what would cost too much to hold, to check or to store."""

import asyncio
import json
import re
from typing import Any

import orjson
from fastapi import Request
from starlette.requests import ClientDisconnect

from treestill._base import size_in_words
from treestill_service._platform.problems import Problem
from treestill_service._platform.settings import Settings

MOST_DEPTH = 64
# An empty list or object takes the memory of about this many numbers.
_VALUES_PER_BRACKET = 10
_BYTES_ON_THE_LOOP = 2**16
_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")
_HUGE_NUMBER = re.compile(rb"[\[,:\s-]\d{19}")


def declared_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


async def read_json(request: Request, *, needs_media_type: bool = True) -> Any:
    """Parse the body into the request's own cache, where FastAPI finds it. An empty one is None."""
    settings: Settings = request.app.state.service.settings
    body = request._body = await _receive(request, settings)  # noqa: SLF001
    if not body:
        return None
    media_type = request.headers.get("content-type", "" if needs_media_type else "application/json")
    if media_type.partition(";")[0].strip().lower() != "application/json":
        raise Problem(415, "unsupported_media_type", "Send the body with 'Content-Type: application/json'.")
    if body.startswith(b"\x1f\x8b") or request.headers.get("content-encoding", "").lower() in _COMPRESSIONS:
        raise Problem(415, "unsupported_media_type", "The body is compressed. Send it as plain JSON.")
    is_small = len(body) <= _BYTES_ON_THE_LOOP
    document = _parse_body(body, settings) if is_small else await asyncio.to_thread(_parse_body, body, settings)
    request._json = document  # noqa: SLF001
    return document


def parse_json(text: bytes, what: str) -> Any:
    """For a form's field, which the form's own limits keep short."""
    document = _loads(text, what)
    _require_within_limits(document, text, what, len(text))
    return document


def too_long(what: str, length: int, limit: int) -> Problem:
    cure = "Shorten it, or raise TREESTILL_MAX_TEXT_CHARACTERS."
    return Problem(413, "limit_exceeded", f"{what} has {length:,} characters, and the limit is {limit:,}. {cure}")


async def _receive(request: Request, settings: Settings) -> bytes:
    """Values are counted by their punctuation as they arrive, since parsing them is what takes the memory."""
    _refuse_if_past(settings, declared_length(request))
    chunks, size, values = [], 0, 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            size += len(chunk)
            values += chunk.count(b",") + _VALUES_PER_BRACKET * _brackets(chunk)
            _refuse_if_past(settings, size, values)
    except ClientDisconnect:
        raise Problem(400, "incomplete_request", "The connection closed before the body had arrived.") from None
    return b"".join(chunks)


def _parse_body(body: bytes, settings: Settings) -> Any:
    document = _loads(body, "The body")
    if isinstance(document, dict) and isinstance(instances := document.get("instances"), list):
        settings.limits.check_instances(len(instances))
    _require_within_limits(document, body, "The body", settings.max_text_characters)
    if isinstance(document, dict) and document.get("metadata"):
        _refuse_rounded(body)
    return document


def _refuse_rounded(body: bytes) -> None:
    """orjson reads an integer of more than 64 bits as a float. Python's reader keeps it, and orjson then objects."""
    try:
        if _HUGE_NUMBER.search(body):
            orjson.dumps(json.loads(body)["metadata"])
    except orjson.JSONEncodeError:
        detail = "'metadata' has an integer of more than 64 bits, which would be rounded. Send it as text, in quotes."
        raise Problem(422, "invalid_request", detail) from None


def _loads(text: bytes, what: str) -> Any:
    try:
        return orjson.loads(text.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        hint = "JSON is UTF-8, quotes its names, and has null where Python has NaN."
        raise Problem(422, "invalid_json", f"{what} is not valid JSON: {error}. {hint}") from None


def _require_within_limits(document: Any, text: bytes, what: str, longest: int) -> None:
    if not isinstance(document, dict | list) or (len(text) <= longest and _brackets(text) <= MOST_DEPTH):
        return
    if fault := _first_fault(document, MOST_DEPTH, longest):
        way, length = fault
        steps = (f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in way[:3])
        place = f" at '{''.join(steps).removeprefix('.')}'" if way else ""
        if length is not None:
            raise too_long(f"{what} has text{place} that", length, longest)
        detail = f"{what} is too deeply nested{place}: the limit is {MOST_DEPTH} lists and objects. Flatten it."
        raise Problem(422, "invalid_data", detail)


def _first_fault(container: Any, depth_left: int, longest: int) -> tuple[list[str | int], int | None] | None:
    """Return the way to it, and the length of the text that is too long. Without a length the fault is the depth."""
    if not depth_left:
        return [], None
    is_object = type(container) is dict
    if is_object and (length := max(map(len, container), default=0)) > longest:
        return [], length
    for step, value in container.items() if is_object else enumerate(container):
        kind = type(value)
        if kind is str and len(value) > longest:
            return [step], len(value)
        if (kind is dict or kind is list) and (fault := _first_fault(value, depth_left - 1, longest)):
            return [step, *fault[0]], fault[1]
    return None


def _brackets(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _refuse_if_past(settings: Settings, size: int, values: int = 0) -> None:
    cure = "Send fewer instances at a time, or raise TREESTILL_MAX_REQUEST_"
    if size > settings.max_request_bytes:
        limit = size_in_words(settings.max_request_bytes)
        raise Problem(413, "limit_exceeded", f"The body is larger than the limit of {limit}. {cure}BYTES.")
    if values > settings.max_request_values:
        limit = f"{settings.max_request_values:,} values, a list or an object counting as {_VALUES_PER_BRACKET}"
        raise Problem(413, "limit_exceeded", f"The body is past the limit of {limit}. {cure}VALUES.")
