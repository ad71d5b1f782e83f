"""The diff of two versions."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from markupsafe import Markup

from treestill._render import bar_chart, tree_figure
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.parameters import ModelName
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.names import REF_PATTERN
from treestill_service._platform.web.layout import page
from treestill_service._versions.catalogue import Catalogue, ServedVersion
from treestill_service._versions.comparing import compare
from treestill_service._versions.drawing import draw
from treestill_service._versions.queries.standings import standing_of

router = page_router()

Side = Annotated[str, Query(pattern=REF_PATTERN)]


@router.get("/models/{name}/diff")
async def show_diff(request: Request, _: MayRead, name: ModelName, before: Side, after: Side) -> Response:
    service = service_of(request)
    sides = [await service[Catalogue].find(name, ref) for ref in (before, after)]
    diff = await service.analyses.run(compare, *(side.stored for side in sides))
    charts = await draw(_charts, diff, sides)
    known = [await asyncio.to_thread(standing_of, service.database, side.stored) for side in sides]
    return page(request, "diff.html", name=name, sides=sides, known=known, diff=diff, charts=charts)


def _charts(diff: Any, sides: list[ServedVersion]) -> dict[str, Any]:
    def bars(title: str, entries: list[Any], series: dict[str, str]) -> Markup:
        shown = [entry for entry in entries if any(entry[key] >= 0.0005 for key in series.values())]
        shares = {name: [entry[key] for entry in shown] for name, key in series.items()}
        return Markup(bar_chart(title, [entry["feature"] for entry in shown], shares) if shown else "")

    changed_effects = diff["black_box"]["features"] if diff["black_box"] else []
    reliance = diff["reliance"] if diff.get("reliance_shift") else []
    versions = {f"{key}: version {diff[key]}": key for key in ("before", "after")}
    return {
        "effects": bars("Each feature’s share of the change in the black box.", changed_effects, {"": "share"}),
        "reliance": bars("What the black box relies on, before and after.", reliance, versions),
        "importance": bars("Each feature’s importance, before and after.", diff["tree"]["importances"], versions),
        "trees": [Markup(tree_figure(side.tree, report=side.report)) for side in sides],
    }
