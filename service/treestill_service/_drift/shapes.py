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
    """A version's stored explanations against its reference rows."""

    model: Model
    version: Number
    since: JsonTime | None
    until: JsonTime | None
    label: str | None
    pending: Annotated[int, Field(description="Explanations to count before the answer is whole. Ask again.")]
    left_out: Annotated[int, Field(description="Retrospective, superseding, what-if and unreadable explanations.")]
    drifted_lately: Annotated[bool, Field(description="One of the last two periods has drifted, judged by itself.")]
    step: Annotated[Step, Field(description="The length of each of `periods`.")]
    periods: list[DriftPeriod]
