"""Pages of a list, each with a link to the next."""

from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, Query, Request
from pydantic import Field
from typing_extensions import TypedDict

from treestill_service._store.paging import Part, Window

Item = TypeVar("Item")


class Page(TypedDict, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    next: Annotated[str | None, Field(description="The path and query of the next page; null on the last.")]


@dataclass(frozen=True)
class Pager(Window):
    request: Request

    def page(self, part: Part[Item]) -> Page[Item]:
        kept = [pair for pair in self.request.query_params.multi_items() if pair[0] != "cursor"]
        following = part.cursor and f"{self.request.url.path}?{urlencode([*kept, ('cursor', part.cursor)])}"
        return {"items": part.items, "next": following}


async def _pager(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000, description="Most items on the page.")] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[A-Za-z0-9_.-]{1,64}$", description="Set by `next`.")] = None,
) -> Pager:
    return Pager(limit, cursor, request)


Paging = Annotated[Pager, Depends(_pager)]
