"""An error's message as a page shows it. The API words its cures for programs, and a job's is stored that way."""

import re
from typing import NamedTuple

from treestill_service._platform.names import NAME_PATTERN
from treestill_service._platform.problems import Problem

_FOR_PROGRAMS = re.compile(r"\b(GET|PUT|POST|PATCH|DELETE) /v1/|With curl, |as curl's |'Authorization: |page's 'next'")
_SENTENCE_END = re.compile(r"(?<=[.?]) ")
_CLAUSE_END = re.compile(r"; |, or ")
_ALIAS_ROUTE = re.compile(r"/v1/models/[^/ ]+/aliases/(\S+)")
_NAMED_ROUTE = re.compile(r"\b[A-Z]+ /v1/(\w+)(?:/([^/ ]+))?")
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


_MODELS = Link("Go to the models", "/")
_LISTS = {"jobs": Link("Go to the jobs", "/jobs"), "explanations": Link("Search by prediction id", "/explanations")}


def for_people(message: Problem | str) -> str:
    """Leave out the advice that only a program can follow."""
    if isinstance(message, Problem):
        return _WHOLE_MESSAGES.get(message.code) or for_people(message.detail)
    sentences = " ".join(filter(None, map(_without_requests, _SENTENCE_END.split(message))))
    return _ALIAS_ROUTE.sub(r"the alias '\1'", sentences)


def way_on(problem: Problem) -> Link:
    """Return the page that shows what the message's route would."""
    route = _NAMED_ROUTE.search(problem.detail)
    if route is None:
        return _LISTS["jobs"] if problem.code.startswith(("job_", "batch_")) else _MODELS
    if route[1] == "models" and re.fullmatch(NAME_PATTERN, route[2] or ""):
        return Link(f"Go to the versions and aliases of {route[2]}", f"/models/{route[2]}")
    return _LISTS.get(route[1], _MODELS)


def _without_requests(sentence: str) -> str:
    if not (advice := _FOR_PROGRAMS.search(sentence)):
        return sentence
    ends = [end.start() for end in _CLAUSE_END.finditer(sentence, 0, advice.start())]
    return f"{sentence[: ends[-1]]}." if ends else ""
