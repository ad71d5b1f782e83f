"""Which version is live, and what has become known of a version since its verdict was written."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from treestill_service._governance.shapes import Approval
from treestill_service._platform.ids import now

LIVE_ALIASES = ("production", "prod", "live", "champion")
_NOT_LIVE = re.compile(
    r"(stag(e|ing)|candidate|challenger|shadow|canary|dev(elopment)?|test(ing)?|qa|uat|"
    r"pre(prod|view|vious)?|next|rollback|old|baseline|experiment(al)?|archived?|retired|rejected|draft)\d*",
    re.IGNORECASE,
)

DriftFinding = Literal["drifted", "steady"]


def live_alias(aliases: Collection[str], protected: Collection[str] = ()) -> str | None:
    candidates = live_candidates(aliases, protected)
    return candidates[0] if len(candidates) == 1 else None


def live_candidates(aliases: Collection[str], protected: Collection[str] = ()) -> list[str]:
    """Return the alias with a usual name for the live one, or else all whose names do not say that they are not.

    `aliases` are those that are set. An open one never takes the place of a `protected` one, even before that is set.
    """

    def rank(alias: str) -> tuple[bool, int, bool, bool, str]:
        is_open = alias not in protected
        return is_open or alias not in aliases, LIVE_ALIASES.index(alias.lower()), is_open, not alias.islower(), alias

    names = {*aliases, *protected}
    if usual := [alias for alias in names if alias.lower() in LIVE_ALIASES]:
        possible = {min(usual, key=rank)}
    else:
        possible = {alias for alias in names if not any(map(_NOT_LIVE.fullmatch, re.split("[_.-]", alias)))}
    return sorted((possible.intersection(protected) or possible).intersection(aliases))


class Concern(NamedTuple):
    """`tone` is the grade whose look it takes."""

    tone: Literal["poor", "fair"]
    words: str


@dataclass(frozen=True, kw_only=True)
class Standing:
    """`grade` is the verdict from when it was made. `drift` is what was last found in its explanations, if anything."""

    model: str
    version: int
    grade: str
    withdrawn: bool
    breaks_rules: bool
    passed_last_gate: bool | None
    ever_failed_gate: bool
    decision: Approval | None
    last_evaluation_grade: str | None
    last_evaluation_drifted: bool
    ever_scored_poor: bool
    has_explanations: bool
    drift: DriftFinding | None
    drift_found_at: datetime | None

    @property
    def is_approved(self) -> bool:
        decision = self.decision
        if decision is None or decision.decision != "approved":
            return False
        return decision.expires_at is None or decision.expires_at > now()

    def matches(self, wanted: str) -> bool:
        return {
            "approved": self.is_approved,
            "unapproved": not self.is_approved,
            "rejected": self.decision is not None and self.decision.decision == "rejected",
            "failed_gate": self.passed_last_gate is False,
            "concerns": bool(self.concerns),
        }[wanted]

    @property
    def concerns(self) -> list[Concern]:
        """The gravest first. An easier gate or kinder rows afterwards do not hide a failure."""
        return sorted(self._concerns(), key=lambda concern: concern.tone != "poor")

    def _concerns(self) -> Iterator[Concern]:
        if self.withdrawn:
            yield Concern("poor", "Withdrawn")
        if self.breaks_rules:
            yield Concern("poor", "Breaks a rule")
        if self.passed_last_gate is False:
            yield Concern("poor", "Failed its gate")
        elif self.ever_failed_gate:
            yield Concern("fair", "Failed an earlier gate")
        if self.decision and not self.is_approved:
            is_rejected = self.decision.decision == "rejected"
            yield Concern("poor", "Rejected") if is_rejected else Concern("fair", "Approval expired")
        if self.last_evaluation_grade == "poor":
            yield Concern("poor", "Poor on new rows")
        elif self.ever_scored_poor:
            yield Concern("fair", "Poor in an earlier evaluation")
        elif self.last_evaluation_grade == "fair" and self.grade == "good":
            yield Concern("fair", "Only fair on new rows")
        if self.last_evaluation_drifted:
            yield Concern("fair", "Evaluated rows had drifted")
        if self.drift == "drifted":
            yield Concern("poor", "Explained rows have drifted")
