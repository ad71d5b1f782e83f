"""Finds the version that a ref names, ready to serve."""

import asyncio
from dataclasses import dataclass

from cachetools import LRUCache

from treestill._assess import FidelityReport, checked_report
from treestill._explain import Explainer
from treestill._inputs import InstanceReader, Signature
from treestill._tree import FrozenTree
from treestill_service._base.problems import Problem
from treestill_service._base.settings import Settings
from treestill_service._serving.grouping import Grouper
from treestill_service._store.database import Database
from treestill_service._store.versions import Version, load_version, resolve


@dataclass(frozen=True, kw_only=True)
class ServedVersion:
    """A stored version with its parts parsed. It is shared between requests: change nothing in it."""

    stored: Version
    tree: FrozenTree
    report: FidelityReport
    signature: Signature
    reader: InstanceReader
    explainer: Explainer


class Catalogue:
    """Versions never change, so they are cached. Refs do, so the database is asked about them every time."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._limits = settings.limits
        self._database = database
        self._resolver: Grouper[tuple[str, str], int] = Grouper(self._resolve)
        self._cache: LRUCache[int, ServedVersion] = LRUCache(settings.cached_trees)

    async def find(self, model: str, ref: str) -> ServedVersion:
        """Raises 404 for an unknown model, version or alias, and 410 for a withdrawn version."""
        version_id = await self._resolver.submit((model, ref))
        served = self._cache.get(version_id)
        if served is None:
            served = self._cache[version_id] = await asyncio.to_thread(self._load, version_id)
        return served

    def _resolve(self, refs: list[tuple[str, str]]) -> list[int | Exception]:
        found: dict[tuple[str, str], int | Exception] = {}
        with self._database.read() as connection:
            for ref in set(refs):
                try:
                    found[ref] = resolve(connection, *ref)
                except Problem as problem:
                    found[ref] = problem
        return [found[ref] for ref in refs]

    def _load(self, version_id: int) -> ServedVersion:
        with self._database.read() as connection:
            stored = load_version(connection, version_id)
        tree = FrozenTree.from_json(stored.tree)
        report = checked_report(stored.fidelity)
        signature = Signature.model_validate(stored.signature)
        return ServedVersion(
            stored=stored,
            tree=tree,
            report=report,
            signature=signature,
            reader=InstanceReader(signature.columns, self._limits),
            explainer=Explainer(tree, report),
        )
