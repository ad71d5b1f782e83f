"""Keeps the most recently used proxies and background rows loaded, within a number of bytes."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from treestill._attribute import Attributor, Walker, load_attributor, load_background
from treestill._explain import Explainer
from treestill_service._platform.database.connections import Database
from treestill_service._platform.settings import Settings
from treestill_service._versions.queries.artefacts import BACKGROUND, PROXY, Artefact, find_artefact, has_artefact

if TYPE_CHECKING:
    from treestill_service._versions.catalogue import ServedVersion

# What a proxy holds besides its arrays, such as its bins, per column.
_BYTES_PER_COLUMN = 30_000


class Proxies:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[tuple[int, str], tuple[Any, int]] = LRUCache(
            settings.cached_proxy_bytes, lambda kept: kept[1]
        )
        self._loading: dict[tuple[int, str], asyncio.Future[tuple[Any, int]]] = {}

    async def explainer(self, version: "ServedVersion") -> Explainer:
        explainer: Explainer = await self._kept((version.stored.id, PROXY), partial(self._load_explainer, version))
        return explainer

    async def walker(self, version_id: int, attributor: Attributor | None) -> Walker | None:
        """Another server may have purged the rows, so the database is asked every time."""
        key = version_id, BACKGROUND
        if attributor is None or not await asyncio.to_thread(self._is_stored, *key):
            self._cache.pop(key, None)
            return None
        walker: Walker | None = await self._kept(key, partial(self._load_walker, attributor))
        return walker

    async def _kept(self, key: tuple[int, str], load: Callable[[Artefact | None], tuple[Any, int]]) -> Any:
        """Requests that miss together share one load."""
        if (kept := self._cache.get(key)) is None:
            if key not in self._loading:
                self._loading[key] = asyncio.ensure_future(asyncio.to_thread(self._fetch, key, load))
                self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
            kept = await asyncio.shield(self._loading[key])
            with contextlib.suppress(ValueError):  # It is larger than the whole cache.
                self._cache[key] = kept
        return kept[0]

    def _fetch(self, key: tuple[int, str], load: Callable[[Artefact | None], tuple[Any, int]]) -> tuple[Any, int]:
        with self._database.read() as connection:
            artefact = find_artefact(connection, *key)
        return load(artefact)

    def _is_stored(self, version_id: int, kind: str) -> bool:
        with self._database.read() as connection:
            return has_artefact(connection, version_id, kind)

    @staticmethod
    def _load_explainer(version: "ServedVersion", artefact: Artefact | None) -> tuple[Explainer, int]:
        attributor = load_attributor(artefact.content) if artefact else None
        size = (attributor.proxy.nbytes if attributor else 0) + _BYTES_PER_COLUMN * len(version.signature.columns)
        return Explainer(version.tree, version.report, version.signature.columns, attributor), size

    @staticmethod
    def _load_walker(attributor: Attributor, artefact: Artefact | None) -> tuple[Walker | None, int]:
        if artefact is None:
            return None, 1
        walker = Walker(attributor.proxy, load_background(artefact.content))
        return walker, walker.nbytes + attributor.proxy.nbytes  # It keeps the proxy alive.
