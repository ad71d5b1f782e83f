"""Following the journal, and what is needed to check it."""

import asyncio
import time
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from treestill._evidence import Checkpoint, consistency_spans
from treestill_service._journal.notary import Notary
from treestill_service._journal.queries import tree
from treestill_service._journal.queries.entries import journal_size, read_feed
from treestill_service._journal.shapes import EntryKind, JournalEntry, SigningKeyRecord
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import Page, next_page
from treestill_service._platform.http.routing import answers_with, api_router, json_response, service_of
from treestill_service._platform.names import NAME_PATTERN
from treestill_service._platform.problems import Problem

router = api_router("journal")

_LONGEST_WAIT_SECONDS = 3600
_POLL_SECONDS = 0.2
_PEM = "application/x-pem-file"

Size = Annotated[int, Query(ge=1, lt=2**62)]


class JournalPage(Page[JournalEntry]):
    after: Annotated[int, Field(description="Send this as `after` to get what follows, now or later.")]


class LatestCheckpoint(Checkpoint):
    unsigned: Annotated[int, Field(description="Numbered entries that no signature covers. It is not signed itself.")]


class Consistency(TypedDict):
    path: list[str]


@router.get("/v1/journal", response_model=JournalPage)
async def follow_journal(
    request: Request,
    principal: MayRead,
    after: Annotated[int, Query(ge=-1, lt=2**62, description="The last `seq` that you have.")] = 0,
    wait: Annotated[float, Query(ge=0, allow_inf_nan=False, description="Seconds to wait for an entry.")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000, description="Most entries on the page.")] = 100,
    model: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    kind: EntryKind | None = None,
) -> Response:
    """Sealed entries in order, each once. None is ever added before one that has been shown."""
    service, deadline = service_of(request), time.monotonic() + min(wait, _LONGEST_WAIT_SECONDS)
    principal.require("read", model)

    def read(after: int) -> tuple[list[JournalEntry], int, bool]:
        with service.database.read() as connection:
            return read_feed(connection, principal, after, limit, model=model, kind=kind)

    if not wait:  # A follower that waits would otherwise cause a checkpoint for every entry.
        await asyncio.to_thread(service[Notary].try_to_seal)
    while True:
        items, after, has_more = await asyncio.to_thread(read, after)
        left = deadline - time.monotonic()
        if items or left <= 0 or service.stopping.is_set() or await request.is_disconnected():
            break
        await asyncio.sleep(min(left, _POLL_SECONDS))
    following = next_page(request, after=after) if has_more else None
    return json_response({"items": items, "next": following, "after": after})


@router.get("/v1/journal/checkpoint", responses=problems(404))
def get_checkpoint(request: Request, _: MayRead) -> LatestCheckpoint:
    """The latest signed checkpoint, or if none is signed, the latest. Keep it where the database's owner cannot."""
    service = service_of(request)
    service[Notary].try_to_seal()
    with service.database.snapshot() as connection:
        signed = tree.last_checkpoint(connection, signed=True)
        latest, size = signed or tree.last_checkpoint(connection), journal_size(connection)
    if latest is None:
        raise Problem(404, "journal_empty", "The journal has no entries yet.")
    return {**latest, "unsigned": max(size - (signed["size"] if signed else 0), 0)}


@router.get("/v1/journal/key", response_class=Response, responses=answers_with(_PEM) | problems(404))
def get_public_key(request: Request, _: MayRead) -> Response:
    """The public key that signs the journal now, as PEM."""
    service = service_of(request)
    if (own := service[Notary].key) is not None:
        return Response(own.public.pem, media_type=_PEM)
    with service.database.read() as connection:
        last = tree.last_checkpoint(connection, signed=True)
        for key in tree.public_keys(connection):
            if last is not None and key.id == last["key_id"]:
                return Response(key.pem, media_type=_PEM)
    cure = "The server's log says why."
    raise Problem(404, "journal_unsigned", f"The journal is chained, but unsigned. {cure}")


@router.get("/v1/journal/keys")
def list_public_keys(
    request: Request, _: MayRead, limit: Annotated[int, Query(description="Ignored: one page has them all.")] = 0
) -> Page[SigningKeyRecord]:
    """Every public key that has signed the journal, oldest first."""
    with service_of(request).database.read() as connection:
        return {"items": tree.public_keys(connection), "next": None}


@router.get("/v1/journal/consistency", responses=problems(409))
def prove_consistency(request: Request, _: MayRead, first: Size, second: Size) -> Consistency:
    """The RFC 9162 proof that the checkpoint of size `second` grew from that of size `first`."""
    with service_of(request).database.read() as connection:
        size = journal_size(connection)
        if not first <= second <= size:
            raise Problem(422, "invalid_request", f"Give two sizes, the smaller first, of at most {size}.")
        return {"path": [node.hex() for node in tree.span_hashes(connection, consistency_spans(first, second))]}
