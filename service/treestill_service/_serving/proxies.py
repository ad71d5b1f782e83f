"""Keeps the most recently used proxies and background rows loaded, within a number of bytes."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from cachetools import LRUCache

from treestill._explain import Attributor, Walker, load_attributor, load_background
from treestill_service._base.settings import Settings
from treestill_service._serving.attributing import SharedPasses
from treestill_service._store.artefacts import BACKGROUND, PROXY, Artefact, find_artefact, has_artefact
from treestill_service._store.database import Database

# What a proxy holds besides its arrays, such as its bins, per column.
_BYTES_PER_COLUMN = 30_000


class Proxies:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.passes = SharedPasses()
        self._database = database
        self._cache: LRUCache[tuple[int, str], tuple[Any, int]] = LRUCache(
            settings.cached_proxy_bytes, lambda kept: kept[1]
        )
        self._loading: dict[tuple[int, str], asyncio.Future[tuple[Any, int]]] = {}

    async def attributor(self, version_id: int) -> Attributor | None:
        attributor: Attributor | None = await self._kept((version_id, PROXY), self._load_attributor)
        return attributor

    async def walker(self, version_id: int, attributor: Attributor) -> Walker | None:
        """Another server may have purged the rows, so the database is asked every time."""
        key = version_id, BACKGROUND
        if not await asyncio.to_thread(self._is_stored, *key):
            self._cache.pop(key, None)
            return None
        walker: Walker | None = await self._kept(key, partial(self._load_walker, attributor))
        return walker

    async def _kept(self, key: tuple[int, str], load: Callable[[Artefact], tuple[Any, int]]) -> Any:
        """Requests that miss together share one load."""
        if (kept := self._cache.get(key)) is None:
            if key not in self._loading:
                self._loading[key] = asyncio.ensure_future(asyncio.to_thread(self._fetch, key, load))
                self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
            kept = await asyncio.shield(self._loading[key])
            with contextlib.suppress(ValueError):  # It is larger than the whole cache.
                self._cache[key] = kept
        return kept[0]

    def _fetch(self, key: tuple[int, str], load: Callable[[Artefact], tuple[Any, int]]) -> tuple[Any, int]:
        with self._database.read() as connection:
            artefact = find_artefact(connection, *key)
        return (None, _BYTES_PER_COLUMN) if artefact is None else load(artefact)

    def _is_stored(self, version_id: int, kind: str) -> bool:
        with self._database.read() as connection:
            return has_artefact(connection, version_id, kind)

    @staticmethod
    def _load_attributor(artefact: Artefact) -> tuple[Attributor, int]:
        attributor = load_attributor(artefact.content)
        return attributor, attributor.proxy.nbytes + _BYTES_PER_COLUMN * len(attributor.proxy.bins)

    @staticmethod
    def _load_walker(attributor: Attributor, artefact: Artefact) -> tuple[Walker, int]:
        walker = Walker(attributor.proxy, load_background(artefact.content))
        return walker, walker.nbytes + attributor.proxy.nbytes  # It keeps the proxy alive.
