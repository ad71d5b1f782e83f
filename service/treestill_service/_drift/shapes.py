"""What is asked and answered about drift over stored explanations."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from treestill._drift import Drift, DriftPeriod
from treestill_service._platform.ids import timestamp
from treestill_service._platform.shapes import JsonTime, Model, Number

Step = Literal["hour", "day", "week", "quarter"]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which of a version's explanations. `since` is inclusive, `until` is not, and `label` is a class."""

    since: datetime | None = None
    until: datetime | None = None
    label: str | None = None

    def spelled(self) -> dict[str, str | None]:
        since, until = (timestamp(moment) if moment else None for moment in (self.since, self.until))
        return {"since": since, "until": until, "label": self.label}


class VersionDrift(Drift):
    """The latest of a version's stored explanations against its reference rows."""

    model: Model
    version: Number
    since: Annotated[JsonTime | None, Field(description="When the drift began, if the latest rows have drifted.")]
    judged_since: Annotated[JsonTime | None, Field(description="When the first of the `n` latest rows was stored.")]
    counted: Annotated[int, Field(description="All the rows of the time that was asked for.")]
    until: JsonTime | None
    label: str | None
    pending: Annotated[int, Field(description="Explanations to count before the answer is whole. Ask again.")]
    left_out: Annotated[int, Field(description="Retrospective, superseding, what-if, repeated and unreadable ones.")]
    drifted_lately: Annotated[bool, Field(description="The same as `drifted`.")]
    step: Annotated[Step, Field(description="The length of each of `periods`.")]
    periods: list[DriftPeriod]
