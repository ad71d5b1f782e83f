"""Finds the version that a ref names, ready to serve."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache

from treestill._base import Limits
from treestill._blackbox import Signature
from treestill._explain import Comparer, Reasoner, ReasonTable
from treestill._report import FidelityReport, checked_report
from treestill._tables import InstanceReader, Spellcheck
from treestill._tree import FrozenTree, Label
from treestill_service._platform.database.connections import Database
from treestill_service._platform.grouping import Grouper
from treestill_service._platform.names import DEFAULT_REF
from treestill_service._platform.problems import Problem
from treestill_service._platform.settings import Settings
from treestill_service._versions.proxies import Proxies
from treestill_service._versions.queries.reason_tables import load_reason_table, table_in_force
from treestill_service._versions.queries.versions import Version, load_version, require_default_ref, resolve


@dataclass(frozen=True, kw_only=True)
class ServedVersion:
    """A stored version with its parts parsed. It is shared between requests: change nothing in it."""

    stored: Version
    tree: FrozenTree
    report: FidelityReport
    signature: Signature
    reader: InstanceReader
    comparer: Comparer
    resolve: Callable[[Label], Label]  # Spells a class, direction or output as the version does.
    spellcheck: Spellcheck


class _Wanted(NamedTuple):
    model: str
    ref: str
    codes_as_of: datetime | None


class _Found(NamedTuple):
    version_id: int
    table_sha256: str | None


class Catalogue:
    """Versions never change, so they are cached. Refs and reason codes do, so the database is asked every time."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._limits = settings.limits
        self.proxies = Proxies(settings, database)
        self._database = database
        self._resolver: Grouper[_Wanted, _Found] = Grouper(self._resolve)
        self._cache: LRUCache[int, ServedVersion] = LRUCache(settings.cached_trees)
        self._tables: LRUCache[str, ReasonTable] = LRUCache(settings.cached_trees)

    async def find(self, model: str, ref: str) -> ServedVersion:
        """Raises 404 for an unknown model, version or alias, and 410 for a withdrawn version."""
        return (await self.find_with_codes(model, ref))[0]

    async def find_with_codes(
        self, model: str, ref: str, codes_as_of: datetime | None = None
    ) -> tuple[ServedVersion, ReasonTable | None]:
        version_id, table_sha256 = await self._resolver.submit(_Wanted(model, ref, codes_as_of))
        served = self._cache.get(version_id)
        if served is None:
            served = self._cache[version_id] = await asyncio.to_thread(self._load, version_id)
        return served, await self.reason_table(model, table_sha256)

    async def named(self, model: str, ref: str, as_of: datetime | None = None) -> str:
        """Return the alias or number that a ref that was left out stands for, and any other ref as it is."""

        def default() -> str:
            with self._database.read() as connection:
                return require_default_ref(connection, model, as_of)

        return await asyncio.to_thread(default) if ref == DEFAULT_REF else ref

    async def reason_table(self, model: str, sha256: str | None) -> ReasonTable | None:
        if sha256 is None:
            return None
        table = self._tables.get(sha256)
        if table is None:
            table = self._tables[sha256] = await asyncio.to_thread(self._load_table, model, sha256)
        return table

    def _load_table(self, model: str, sha256: str) -> ReasonTable:
        with self._database.read() as connection:
            return load_reason_table(connection, model, sha256)

    def _resolve(self, refs: list[_Wanted]) -> list[_Found | Exception]:
        found: dict[_Wanted, _Found | Exception] = {}
        with self._database.read() as connection:
            for ref in set(refs):
                try:
                    version_id = resolve(connection, ref.model, ref.ref)
                    found[ref] = _Found(version_id, table_in_force(connection, ref.model, ref.codes_as_of))
                except Problem as problem:
                    found[ref] = problem
        return [found[ref] for ref in refs]

    def _load(self, version_id: int) -> ServedVersion:
        with self._database.read() as connection:
            stored = load_version(connection, version_id)
        return ready_to_serve(stored, self._limits)


def ready_to_serve(stored: Version, limits: Limits) -> ServedVersion:
    tree = FrozenTree.from_json(stored.tree)
    report = checked_report(stored.fidelity)
    signature = Signature.model_validate(stored.signature)
    return ServedVersion(
        stored=stored,
        tree=tree,
        report=report,
        signature=signature,
        comparer=Comparer(tree, report),
        resolve=Reasoner(tree, report["spread"]).resolve,
        reader=InstanceReader(signature.columns, limits, signature.full_row),
        spellcheck=Spellcheck(signature.columns, tree.features),
    )
