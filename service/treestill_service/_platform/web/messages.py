"""An error's message as a page shows it."""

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


def for_people(problem: Problem) -> str:
    """Leave out the advice that only a program can follow. A config can be typed into a form, so that stays."""
    cause = problem.detail if "choices" in problem.extra else problem.extra.get("cause", problem.detail)
    return _WHOLE_MESSAGES.get(problem.code, cause).removeprefix("instances[0]: ")  # A form has only one row.
