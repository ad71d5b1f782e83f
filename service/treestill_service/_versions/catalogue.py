"""Finds the version that a ref names, ready to serve, and keeps the most recently used ones loaded."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache, cachedmethod

from treestill._attribute import Walker, load_attributor, load_background
from treestill._base import Limits
from treestill._blackbox import Signature
from treestill._explain import Comparer, Explainer, Reasoner, ReasonTable, Recorder, context_of
from treestill._report import FidelityReport, checked_report
from treestill._tables import InstanceReader, Spellcheck
from treestill._tree import FrozenTree, Label
from treestill_service._platform.database.bodies import recorder_of
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.ids import now
from treestill_service._platform.names import DEFAULT_REF
from treestill_service._platform.settings import Settings
from treestill_service._versions.queries.aliases import version_as_of
from treestill_service._versions.queries.artefacts import BACKGROUND, PROXY, find_artefact, has_artefact
from treestill_service._versions.queries.reason_tables import load_reason_table, table_in_force
from treestill_service._versions.queries.standings import standing_now
from treestill_service._versions.queries.versions import (
    LATEST,
    Version,
    load_version,
    require_default_ref,
    resolve,
    revision_of,
)

Kept = TypeVar("Kept")

# What a proxy holds besides its arrays, such as its bins, per column.
_BYTES_PER_COLUMN = 30_000
_REFS_KEPT = 10_000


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


class Found(NamedTuple):
    """What a ref stands for. `stamp` has the members by which an explanation says how it came by its version."""

    version_id: int
    table_sha256: str | None
    has_background: bool
    stamp: dict[str, Any]
    approved_until: datetime | None = None

    def with_standing(self, connection: Connection) -> "Found":
        standing, until = standing_now(connection, self.version_id, self.stamp.get("alias"))
        return self._replace(stamp=self.stamp | {"version_standing": standing}, approved_until=until)

    def stamp_at(self, moment: datetime) -> dict[str, Any]:
        """An approval expires with no change to the model's revision."""
        if self.approved_until is None or moment < self.approved_until:
            return self.stamp
        return self.stamp | {"version_standing": self.stamp["version_standing"] | {"approval": "expired"}}


class Explaining(NamedTuple):
    """All that explains a version's rows, but the black box. `walker` is None after a purge."""

    version: ServedVersion
    explainer: Explainer
    walker: Walker | None
    table: ReasonTable | None
    recorder: Recorder
    stamp: dict[str, Any]


class _Cache:
    """Threads that miss together share one load. What is larger than the whole cache is not kept."""

    def __init__(self, size: int) -> None:
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(size, lambda kept: kept[1])
        self._lock = threading.Condition()

    def get(self, key: Hashable, load: Callable[[], tuple[Kept, int]]) -> Kept:
        return self._with_size(key, load)[0]

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._kept.pop(key, None)

    @cachedmethod(attrgetter("_kept"), key=lambda _self, key, _load: key, condition=attrgetter("_lock"))
    def _with_size(self, _key: Hashable, load: Callable[[], tuple[Any, int]]) -> tuple[Any, int]:
        return load()


class Catalogue:
    """Versions never change, so they are cached. Refs do, so the database is asked every time if the model has."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._limits, self._database = settings.limits, database
        self._refs, self._proxies = _Cache(_REFS_KEPT), _Cache(settings.cached_proxy_bytes)
        self._versions, self._tables, self._recorders = (_Cache(settings.cached_trees) for _ in range(3))

    async def find(self, model: str, ref: str) -> ServedVersion:
        """Raises 404 for an unknown model, version or alias, and 410 for a withdrawn version."""
        return await self.read(lambda connection: self.version(connection, self.look_up(connection, model, ref)))

    async def find_explaining(self, model: str, ref: str) -> Explaining:
        return await self.read(lambda connection: self.explaining(connection, model, ref))

    async def read(self, work: Callable[[Connection], Kept]) -> Kept:
        def on_a_thread() -> Kept:
            with self._database.read() as connection:
                return work(connection)

        return await asyncio.to_thread(on_a_thread)

    def look_up(self, connection: Connection, model: str, ref: str, as_of: datetime | None = None) -> Found:
        if as_of is not None or (revision := revision_of(connection, model)) is None:
            return _look_up(connection, model, ref, as_of)
        return self._refs.get((model, ref, revision), lambda: (_look_up(connection, model, ref, None), 1))

    def version(self, connection: Connection, found: Found) -> ServedVersion:
        number = found.version_id
        return self._versions.get(number, lambda: (ready_to_serve(load_version(connection, number), self._limits), 1))

    def table(self, connection: Connection, model: str, sha256: str | None) -> ReasonTable | None:
        return self._tables.get(sha256, lambda: (load_reason_table(connection, model, sha256), 1)) if sha256 else None

    def explaining(self, connection: Connection, model: str, ref: str, as_of: datetime | None = None) -> Explaining:
        return self.explaining_with(connection, self.look_up(connection, model, ref, as_of))

    def explaining_with(self, connection: Connection, found: Found) -> Explaining:
        version, key = self.version(connection, found), found.version_id
        table = self.table(connection, version.stored.model, found.table_sha256)
        explainer = self._proxies.get((key, PROXY), lambda: _load_explainer(connection, version))
        walker = None
        if found.has_background:
            walker = self._proxies.get((key, BACKGROUND), lambda: _load_walker(connection, key, explainer))
        else:
            self._proxies.forget((key, BACKGROUND))
        recorder = self._recorders.get((key, found.table_sha256), lambda: (_recorder(version, explainer, table), 1))
        return Explaining(version, explainer, walker, table, recorder, found.stamp_at(now()))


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


def _look_up(connection: Connection, model: str, ref: str, as_of: datetime | None) -> Found:
    named = require_default_ref(connection, model, as_of) if ref == DEFAULT_REF else ref
    is_alias, is_settled = named != LATEST and not named.isdigit(), ref == DEFAULT_REF and named.isdigit()
    stamp = {"alias": named} if is_alias else {"alias": ref} if as_of else {}
    then = named if as_of is None or is_settled else str(version_as_of(connection, model, named, as_of))
    key = resolve(connection, model, then)
    found = Found(key, table_in_force(connection, model, as_of), has_artefact(connection, key, BACKGROUND), stamp)
    return found.with_standing(connection)


def _load_explainer(connection: Connection, version: ServedVersion) -> tuple[Explainer, int]:
    artefact = find_artefact(connection, version.stored.id, PROXY)
    if artefact is None:  # It may have been withdrawn this instant, and must then not pass for one with no proxy.
        resolve(connection, version.stored.model, str(version.stored.version))
    attributor = load_attributor(artefact.content) if artefact else None
    size = (attributor.nbytes if attributor else 0) + _BYTES_PER_COLUMN * len(version.signature.columns)
    return Explainer(version.tree, version.report, version.signature.columns, attributor), size


def _load_walker(connection: Connection, version_id: int, explainer: Explainer) -> tuple[Walker | None, int]:
    artefact = find_artefact(connection, version_id, BACKGROUND)
    if artefact is None or explainer.attributor is None:
        return None, 1
    walker = explainer.attributor.walker(load_background(artefact.content))
    return walker, walker.nbytes + explainer.attributor.nbytes  # It keeps the proxy alive.


def _recorder(version: ServedVersion, explainer: Explainer, table: ReasonTable | None) -> Recorder:
    stored, legend = version.stored, explainer.attributor.legend if explainer.attributor else None
    names = {"model": stored.model, "version": stored.version}
    names |= {"tree_sha256": stored.sha256, "model_sha256": stored.model_sha256}
    return recorder_of(context_of(names, version.tree, version.report, version.signature.columns, legend, table))
