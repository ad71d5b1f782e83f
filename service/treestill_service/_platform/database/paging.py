"""Parts of a list. A cursor is the last key seen, so a part costs the same however deep it is."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from treestill_service._platform.problems import Problem

Item = TypeVar("Item")
_SIFTED_AT_ONCE = 200


@dataclass(frozen=True)
class Part(Generic[Item]):
    """`cursor` leads to the next part, and is None on the last."""

    items: list[Item]
    cursor: str | None


@dataclass(frozen=True)
class Window:
    limit: int
    cursor: str | None

    def fetch(
        self,
        connection: sa.Connection,
        query: sa.Select[Any],
        key: sa.Column[Any] | sa.Label[Any],
        present: Callable[[sa.Row[Any]], Item],
        *,
        descending: bool = False,
    ) -> Part[Item]:
        """Run an unordered `query`, ordered by `key`: a unique text or integer column that it selects, or a label.

        An ascending key must follow the order of commits, or a cursor could pass over a row that is being stored.
        """
        if isinstance(key, sa.Label):
            query = query.add_columns(key)
        if self.cursor is not None:
            last = self._last_key(key)
            query = query.where(key < last if descending else key > last)
        rows = connection.execute(query.order_by(key.desc() if descending else key).limit(self.limit + 1)).all()
        cursor = str(getattr(rows[-2], key.name)) if len(rows) > self.limit else None
        return Part([present(row) for row in rows[: self.limit]], cursor)

    def sift(
        self, fetch: Callable[["Window"], Part[Item]], keep: Callable[[list[Item]], list[Item]], key: str
    ) -> Part[Item]:
        """Fill this window with what `keep` leaves, for a filter that SQL cannot put. `key` is the cursor's field."""
        part = fetch(Window(self.limit + 1, self.cursor))
        found = keep(part.items)
        while len(found) <= self.limit and part.cursor:
            part = fetch(Window(_SIFTED_AT_ONCE, part.cursor))
            found += keep(part.items)
        return Part(found[: self.limit], str(getattr(found[self.limit - 1], key)) if len(found) > self.limit else None)

    def _last_key(self, key: sa.ColumnElement[Any]) -> int | str | None:
        if key.type.python_type is not int:
            return self.cursor
        if not re.fullmatch("[0-9]{1,18}" if isinstance(key, sa.Label) else "[0-9]{1,9}", self.cursor or ""):
            raise foreign_cursor()
        return int(self.cursor or "")


def in_batches(connection: sa.Connection, query: sa.Select[Any], size: int, *key: Any) -> Iterator[Sequence[Any]]:
    """Yield all the rows of an unordered `query`, in the order of a unique `key` whose columns it selects."""
    query = query.order_by(*key).limit(size)
    rows = connection.execute(query).all()
    while rows:
        yield rows
        last = tuple(getattr(rows[-1], column.name) for column in key)
        rows = connection.execute(query.where(sa.tuple_(*key) > last)).all()


def foreign_cursor() -> Problem:
    return Problem(422, "invalid_request", "That cursor is not from this list.", cure="Follow a page's 'next'.")
