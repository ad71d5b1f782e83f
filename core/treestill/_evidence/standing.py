"""Where a version stood at some moment: approved or not, through its gate or not, live by a waiver or not."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from typing_extensions import TypedDict

# A bundle's lists of records, each oldest first. Their times are spelt alike, so they compare as text.
History = Mapping[str, Sequence[Mapping[str, Any]]]

_APPROVAL_WORDS = {
    "approved": "approved",
    "rejected": "rejected",
    "expired": "no longer approved",
    None: "not approved",
}
_GATE_WORDS = {"passed": "had passed its gate", "failed": "had failed its gate", None: "had been through no gate"}


class VersionStanding(TypedDict):
    """The last decision on the version and its last gate run. `waived`: an alias led to it in spite of its policy."""

    approval: Literal["approved", "rejected", "expired"] | None
    gate: Literal["passed", "failed"] | None
    waived: bool


def last_before(history: History, name: str, moment: str) -> Mapping[str, Any] | None:
    return next((record for record in reversed(history[name]) if record["created_at"] <= moment), None)


def standing_when_stored(explanation: Mapping[str, Any], history: History) -> VersionStanding:
    """Return its own, or for one that an earlier release stored, what its version's history says."""
    if "version_standing" in explanation:
        own: VersionStanding = explanation["version_standing"]
        return own
    moment = explanation["created_at"]
    decision, run = (last_before(history, name, moment) or {} for name in ("approvals", "gate_runs"))
    moves = {move["alias"]: move for move in history["alias_history"] if move["created_at"] <= moment}
    waivers = {
        alias: "waiver" in move for alias, move in moves.items() if move.get("version") == explanation["version"]
    }
    has_expired = "expires_at" in decision and decision["expires_at"] <= moment
    return {
        "approval": "expired" if has_expired else decision.get("decision"),
        "gate": None if not run else "passed" if run["passed"] else "failed",
        "waived": waivers.get(explanation.get("alias"), any(waivers.values())),
    }


def proven_standing(bundle: Mapping[str, Any]) -> VersionStanding | None:
    """For a bundle that has been verified. Without a proof, nothing confirms its history."""
    return standing_when_stored(bundle["explanation"], bundle) if bundle.get("proof") else None


def standing_words(standing: VersionStanding) -> str:
    waiver = " It was in use by a waiver of the policy." if standing["waived"] else ""
    return f"The version was {_APPROVAL_WORDS[standing['approval']]}, and {_GATE_WORDS[standing['gate']]}.{waiver}"
