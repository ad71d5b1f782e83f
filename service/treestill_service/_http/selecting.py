"""The query that chooses the explanations over which drift is measured, for the route and the page alike."""

from typing import Annotated

from fastapi import Depends, Query

from treestill_service._base.drift import Selection
from treestill_service._http.parameters import ShortText
from treestill_service._http.times import Time

LABEL = "Keep to the rows that the black box gave this class, in the reference too."


async def _selection(
    since: Annotated[Time | None, Query(description="Stored at or after this time.")] = None,
    until: Annotated[Time | None, Query(description="Stored before this time.")] = None,
    label: Annotated[ShortText | None, Query(description=LABEL)] = None,
) -> Selection:
    return Selection(since=since, until=until, label=label)


Selected = Annotated[Selection, Depends(_selection)]
