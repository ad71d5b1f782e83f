"""A version's drift."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from markupsafe import Markup
from pydantic import BeforeValidator

from treestill._render import bar_chart
from treestill_service._drift.measuring import measure_drift
from treestill_service._drift.shapes import Selection, VersionDrift
from treestill_service._platform.access.guards import MayRead
from treestill_service._platform.http.parameters import ModelName, Ref, ShortText, Time
from treestill_service._platform.http.routing import page_router, service_of
from treestill_service._platform.problems import Problem
from treestill_service._platform.web.layout import page
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.drawing import draw
from treestill_service._versions.live_view import place_of
from treestill_service._versions.queries.standings import standing_of

router = page_router()

_DISTRIBUTIONS_DRAWN, _MOST_BINS_DRAWN = 6, 14
# A form sends its empty fields too.
_BLANK_IS_NONE = BeforeValidator(lambda text: text or None)
Day = Annotated[Time | None, _BLANK_IS_NONE, Query()]


@router.get("/models/{name}/trees/{ref}/drift")
async def show_drift(
    request: Request,
    _: MayRead,
    name: ModelName,
    ref: Ref,
    since: Day = None,
    until: Day = None,
    label: Annotated[ShortText | None, _BLANK_IS_NONE, Query()] = None,
) -> Response:
    service = service_of(request)
    served = await service[Catalogue].find(name, ref)
    asked = Selection(since=since, until=until, label=label)
    drift = await measure_drift(service, served.stored, asked)
    classes = [str(one) for one in served.tree.classes or ()]
    place = await asyncio.to_thread(place_of, service.database, served.stored)
    charts = await draw(drift_charts, drift)
    return page(request, "drift.html", drift=drift, asked=asked.spelled(), classes=classes, charts=charts, **place)


@router.get("/models/{name}/trees/{ref}/drift/part")
async def show_drift_part(request: Request, _: MayRead, name: ModelName, ref: Ref, chart: bool = False) -> Response:
    """For another page to embed. Without the `chart` it is only an alarm, and empty if there is none."""
    service = service_of(request)
    version = (await service[Catalogue].find(name, ref)).stored
    try:
        drift = await measure_drift(service, version, Selection())
    except Problem as problem:
        return page(request, "drift_part.html", drift=None, problem=problem)
    charts = await draw(over_time_charts, drift) if chart else {}
    path = f"/models/{name}/trees/{version.version}/drift"
    standing = await asyncio.to_thread(standing_of, service.database, version)
    return page(request, "drift_part.html", drift=drift, standing=standing, with_chart=chart, charts=charts, path=path)


def over_time_charts(drift: VersionDrift) -> dict[str, Markup]:
    from treestill._render import drift_chart

    layouts = ("wide", "narrow") if drift["periods"] else ()
    return {one: Markup(drift_chart(drift, drift["periods"], drift["step"], narrow=one == "narrow")) for one in layouts}


def drift_charts(drift: VersionDrift) -> dict[str, Any]:
    parts = [(entry["feature"], entry) for entry in drift["features"][:_DISTRIBUTIONS_DRAWN]]
    others = {"The output": drift["output"], "The leading reason": drift["reasons"]}
    distributions = []
    for title, part in [*parts, *others.items()]:
        if part and part["drifted"]:
            bins = part["bins"]
            if len(bins) > _MOST_BINS_DRAWN or part is drift["reasons"]:
                bins = sorted(bins, key=lambda one: -abs(one["share"] - one["reference"]))[:_MOST_BINS_DRAWN]
            shares = {"Reference": [one["reference"] for one in bins], "These rows": [one["share"] for one in bins]}
            chart = bar_chart(f"{title}, beside the reference.", [one["name"] for one in bins], shares)
            distributions.append((title, Markup(chart)))
    return {"over_time": over_time_charts(drift), "distributions": distributions}
