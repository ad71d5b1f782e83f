"""Gets a version's reference histograms in a child. One that was made without any gets them from its table."""

from typing import TYPE_CHECKING

from treestill._base import TreestillError
from treestill._explain import load_attributor
from treestill._tree import FrozenTree
from treestill_service._actions.reopen import local_copy, running_version
from treestill_service._base.problems import Problem
from treestill_service._jobs.children import Workshop
from treestill_service._store.artefacts import HISTOGRAMS, PROXY, Artefact, add_artefact, find_artefact
from treestill_service._store.versions import Version, require_files

if TYPE_CHECKING:
    from treestill._assess import Histograms, RowCounter
    from treestill._explain import Attributor

_OLDER = "This version was made before Treestill kept reference histograms, and they cannot be built now."
_CURE = "Distil the model again to get a version that has them."


class NoHistograms(Problem):
    """The version has none, and cannot get any."""


def histograms_artefact(histograms: "Histograms") -> Artefact:
    """They hold no cell that the tree does not, so they outlast a purge, and drift can still be measured."""
    from treestill._assess import HISTOGRAMS_FORMAT

    return Artefact(kind=HISTOGRAMS, format=HISTOGRAMS_FORMAT, personal=False, content=histograms.to_bytes())


def row_counter(workshop: Workshop, version: Version) -> "RowCounter":
    from treestill._assess import Histograms, RowCounter

    with workshop.database.read() as connection:
        kept, proxy = (find_artefact(connection, version.id, kind) for kind in (HISTOGRAMS, PROXY))
    attributor = load_attributor(proxy.content) if proxy else None
    kept = kept or add_artefact(workshop.database, version, histograms_artefact(_build(workshop, version, attributor)))
    tree, tolerance = FrozenTree.from_json(version.tree), version.fidelity["tolerance"]
    return RowCounter(Histograms.from_bytes(kept.content), tree, tolerance, attributor.proxy if attributor else None)


def _build(workshop: Workshop, version: Version, attributor: "Attributor | None") -> "Histograms":
    from treestill._assess import histograms_from_table

    try:
        with workshop.database.read() as connection:
            require_files(connection, version, ["data"])
        table = local_copy(workshop, version.data_sha256)
        with running_version(workshop, version, {"model": version.files["model"]}) as running:
            return histograms_from_table(
                running,
                attributor.proxy if attributor else None,
                table,
                workshop.settings.limits,
                had_evaluation=version.evaluation_sha256 is not None,
            )
    except TreestillError as error:
        status, extra = (error.status, error.extra) if isinstance(error, Problem) else (422, None)
        raise NoHistograms(status, error.code, f"{_OLDER} {str(error).rstrip('.')}. {_CURE}", extra) from None
