"""Pages of a list. A cursor is the last key seen, so a page costs the same however deep it is."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import Depends, Query, Request
from pydantic import Field
from typing_extensions import TypedDict

from treestill_service._problems import Problem

Item = TypeVar("Item")


class Page(TypedDict, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    next: Annotated[str | None, Field(description="The path and query of the next page; null on the last.")]


@dataclass(frozen=True)
class Pager:
    request: Request
    limit: int
    cursor: str | None

    def fetch(
        self,
        connection: sa.Connection,
        query: sa.Select[Any],
        key: sa.Column[Any],
        present: Callable[[sa.Row[Any]], Item],
        *,
        descending: bool = False,
    ) -> Page[Item]:
        """Run an unordered `query`, ordered by `key`: a unique text or integer column that it selects."""
        if self.cursor is not None:
            last = self._last_key(key)
            query = query.where(key < last if descending else key > last)
        rows = connection.execute(query.order_by(key.desc() if descending else key).limit(self.limit + 1)).all()
        following = None
        if len(rows) > self.limit:
            kept = [pair for pair in self.request.query_params.multi_items() if pair[0] != "cursor"]
            following = f"{self.request.url.path}?{urlencode([*kept, ('cursor', rows[-2]._mapping[key])])}"
        return {"items": [present(row) for row in rows[: self.limit]], "next": following}

    def _last_key(self, key: sa.Column[Any]) -> int | str | None:
        if key.type.python_type is not int:
            return self.cursor
        if not re.fullmatch("[0-9]{1,9}", self.cursor or ""):
            raise Problem(422, "invalid_request", "That cursor is not from this list. Follow a page's 'next'.")
        return int(self.cursor or "")


async def _pager(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000, description="Most items on the page.")] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[A-Za-z0-9_.-]{1,64}$", description="Set by `next`.")] = None,
) -> Pager:
    return Pager(request, limit, cursor)


Paging = Annotated[Pager, Depends(_pager)]
