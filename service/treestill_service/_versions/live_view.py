"""What is live in a model, for the home page and for the pages of a version."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from treestill_service._platform.access.principals import Principal
from treestill_service._platform.database.connections import Connection, Database
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.names import DEFAULT_REF
from treestill_service._versions.queries.lists import find_model, list_models, version_rows
from treestill_service._versions.queries.standings import moves_in_force, standings
from treestill_service._versions.queries.versions import Version, default_ref, protected_aliases
from treestill_service._versions.shapes import ModelSummary
from treestill_service._versions.standing import LIVE_ALIASES, Standing, live_candidates


@dataclass(frozen=True, kw_only=True)
class LiveView:
    """`move` put `live` there. `default` is what a ref that is left out means. `shown` is the live or latest row."""

    model: ModelSummary
    move: Any
    live: Standing | None
    latest: Standing | None
    default: Standing | None
    protected: list[str]
    shown: Any

    @property
    def ref(self) -> str:
        """An alias rather than a number, so that a bookmark follows it."""
        return str(self.move.alias) if self.move else DEFAULT_REF

    def matches(self, wanted: str) -> bool:
        """A model stands as its live version does, or with none, its latest."""
        if wanted in ("live", "not_live"):
            return (self.live is not None) == (wanted == "live")
        return (version := self.live or self.latest) is not None and version.matches(wanted)

    @property
    def guesses(self) -> list[str]:
        """The aliases that may be live, if none has a usual name for that. One is taken to be; of several, none is."""
        candidates = live_candidates(self.model.aliases, self.protected)
        return [alias for alias in candidates if alias.lower() not in LIVE_ALIASES]


def live_views(connection: Connection, models: Sequence[ModelSummary]) -> list[LiveView]:
    in_force = moves_in_force(connection, [model.name for model in models])
    refs = {model.name: default_ref(connection, model.name) or "0" for model in models}
    moves = {name: in_force.get((name, ref)) for name, ref in refs.items()}
    live = {name: (name, move.version if move else 0) for name, move in moves.items()}
    latest = {model.name: (model.name, model.latest_version or 0) for model in models}
    default = {name: (name, int(ref)) if ref.isdigit() else live[name] for name, ref in refs.items()}
    wanted = {*default.values(), *latest.values()}
    known, rows = standings(connection, wanted), version_rows(connection, wanted)
    return [
        LiveView(
            model=model,
            move=moves[model.name],
            live=known.get(live[model.name]),
            latest=known.get(latest[model.name]),
            default=known.get(default[model.name]),
            protected=protected_aliases(connection, model.name),
            shown=rows.get(live[model.name]) or rows.get(latest[model.name]),
        )
        for model in models
    ]


def search_models(
    connection: Connection, principal: Principal, window: Window, search: str, owner: str, standing: str | None
) -> Part[ModelSummary]:
    """Words are matched here, since the databases do not agree on the case of letters outside ASCII."""

    def has_words(model: ModelSummary) -> bool:
        text = f"{model.name} {model.owner or ''} {model.description or ''}".casefold()
        return all(word in text for word in search.casefold().split())

    def keep(models: list[ModelSummary]) -> list[ModelSummary]:
        found = list(filter(has_words, models))
        return [view.model for view in live_views(connection, found) if view.matches(standing)] if standing else found

    return window.sift(partial(list_models, connection, principal, owner), keep, "name")


def place_of(database: Database, version: Version) -> dict[str, Any]:
    """Return what `standing.html` needs to say whether a version is live, and what is known against it."""
    with database.read() as connection:
        (view,) = live_views(connection, [find_model(connection, version.model)])
        (standing,) = standings(connection, [(version.model, version.version)]).values()
    return {"view": view, "standing": standing}
