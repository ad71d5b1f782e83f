"""An error's message as a page shows it."""

from typing import NamedTuple

from treestill_service._platform.problems import Problem

_WHOLE_MESSAGES = {
    "route_not_found": "There is no page at this address.",
    "method_not_allowed": "This address cannot be opened in that way. Go back, and use the page’s own buttons.",
    "unsupported_media_type": "The form did not arrive as its page sends it. Load the page again.",
    "idempotency_key_reused": (
        "This form has already been sent with other files or values, and that was accepted. "
        "Send it again if you want both."
    ),
}


class Link(NamedTuple):
    words: str
    path: str


def for_people(problem: Problem) -> str:
    """Leave out the advice that only a program can follow. A config can be typed into a form, so that stays."""
    cause = problem.detail if "choices" in problem.extra else problem.extra.get("cause", problem.detail)
    return _WHOLE_MESSAGES.get(problem.code, cause)


def way_on(problem: Problem, model: str | None) -> Link:
    """Return the page that lists what was not found."""
    if problem.code.startswith(("job_", "batch_")):
        return Link("Go to the jobs", "/jobs")
    if problem.code == "explanation_not_found":
        return Link("Search by prediction id", "/explanations")
    if model and problem.code in ("version_not_found", "alias_not_found", "reason_codes_not_found"):
        return Link(f"Go to the versions and aliases of {model}", f"/models/{model}")
    return Link("Go to the models", "/")
