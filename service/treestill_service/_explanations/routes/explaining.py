"""Making explanations."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from types import SimpleNamespace
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import Field, ValidationError, model_validator
from starlette.types import ASGIApp, Receive, Scope, Send
from typing_extensions import TypedDict

from treestill._attribute import CounterfactualRequest
from treestill._base import MOST_ATTRIBUTION_CALLS
from treestill._tree import Label
from treestill_service._explanations.explaining import Explained, Question, explain
from treestill_service._explanations.shapes import Explanation
from treestill_service._platform.access.guards import MayExplain, Requires
from treestill_service._platform.access.principals import Principal
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.json_bodies import read_json
from treestill_service._platform.http.parameters import (
    HEADER,
    VERSION_PATH,
    Instances,
    Metadata,
    ModelName,
    Ref,
    RequestBody,
    ShortText,
    Time,
    idempotency_key,
    parse_time,
)
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.names import NAME_PATTERN, REF_PATTERN
from treestill_service._platform.problems import Problem

router = api_router("explanations")
_OPENING, _CLOSING = b'{"explanations":[', b"]}"
EXPLANATION_PROBLEMS = problems(400, 404, 410, 413, 415, 507)
_ROUTE = SimpleNamespace(path_format=f"{VERSION_PATH}/explanations")
_GUARD = Requires("explain")


class ExplanationRequest(RequestBody):
    instances: Instances
    prediction_ids: list[ShortText | None] | None = Field(
        None,
        description="Your own ids, one per instance, to find the explanations by.",
        examples=[["loan-1042"]],
    )
    black_box: bool = Field(True, description="Run the black box too, and say whether the tree agrees with it.")
    reasons_for: Label | None = Field(
        None, description="The class, output or direction (`higher`, `lower`) that the reasons argue for."
    )
    production_scores: list[float | list[float] | None] | None = Field(
        None,
        description="What production gave, one per instance. It is stored, and checked against the model file.",
    )
    calls: int | None = Field(
        None,
        ge=0,
        le=MOST_ATTRIBUTION_CALLS,
        description="Black-box rows to spend on each instance's attributions. By default, the version's budget.",
    )
    counterfactuals: CounterfactualRequest | None = Field(
        None, description="Also find the smallest changes that get each instance another answer."
    )
    metadata: list[Metadata | None] | None = Field(
        None,
        description="Your own labels, one object per instance. They are erased with the explanation.",
    )
    supersedes: list[ShortText | None] | None = Field(
        None, description="For each instance, the id of this model's explanation that it replaces."
    )
    as_of: Time | None = Field(
        None, description="Use the version that the alias pointed to then, and mark the answer as retrospective."
    )

    @model_validator(mode="before")
    @classmethod
    def _require_one_each(cls, given: Any) -> Any:
        """Before any entry is read, so that the limit on instances bounds these lists too."""
        if isinstance(given, dict) and isinstance(instances := given.get("instances"), list) and instances:
            for name in ("prediction_ids", "production_scores", "metadata", "supersedes"):
                if isinstance(entries := given.get(name), list) and len(entries) != len(instances):
                    raise ValueError(f"there are {len(instances)} instances but {len(entries)} {name}: give one each")
        return given


class Explanations(TypedDict):
    explanations: list[Explanation]


@router.post(
    f"{VERSION_PATH}/explanations",
    response_model=Explanations,
    responses=EXPLANATION_PROBLEMS,
    openapi_extra={"parameters": [HEADER]},
)
async def create_explanations(
    request: Request, principal: MayExplain, name: ModelName, ref: Ref, body: ExplanationRequest
) -> Response:
    """Explain each instance. All the explanations are stored before the reply, or none is."""
    texts, sizes = await explain_body(request, principal, name, ref, body)
    if isinstance(texts, list):
        return Response(_OPENING + b",".join(texts) + _CLOSING, media_type="application/json")
    length = len(_OPENING + _CLOSING) + sum(sizes) + len(sizes) - 1
    return StreamingResponse(
        _pieces(iter(texts)), headers={"Content-Length": str(length)}, media_type="application/json"
    )


def _pieces(texts: Iterator[bytes]) -> Iterator[bytes]:
    yield _OPENING + next(texts)
    while some := [*islice(texts, 100)]:
        yield b",".join([b"", *some])
    yield _CLOSING


async def explain_body(
    request: Request, principal: Principal, model: str, ref: str, body: ExplanationRequest
) -> Explained:
    """Return the stored explanations: new ones, or those that this request was given the first time."""
    key = idempotency_key(request, principal, await request.json())
    asked = vars(body).copy()
    asked["as_of"] = body.as_of or _as_of_in_query(request)
    return await explain(service_of(request), model, ref, Question(**asked, asked_by=principal.name, key=key))


def _as_of_in_query(request: Request) -> datetime | None:
    """The look-ups take times in the query. Ignoring one here would answer with today's version."""
    if not request.scope["query_string"] or "as_of" not in request.query_params:
        return None
    try:
        return parse_time(request.query_params["as_of"])
    except ValueError as error:
        raise Problem(422, "invalid_request", f"'as_of' in the query: {error}.") from None


_PATH = re.compile(
    _ROUTE.path_format.format(name=f"(?P<name>{NAME_PATTERN[1:-1]})", ref=f"(?P<ref>{REF_PATTERN[1:-1]})")
)


class Express:
    """Any other request goes the usual way. A body that is not valid raises what FastAPI would."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["method"] == "POST" and (match := _PATH.fullmatch(scope["path"]))):
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"] = _ROUTE, match.groupdict()
        request = Request(scope, receive)
        principal = await _GUARD(request)
        document = await read_json(request)
        if document is None:
            raise RequestValidationError([{"type": "missing", "loc": ("body",)}])
        try:
            body = ExplanationRequest.model_validate(document)
        except ValidationError as error:
            faults = [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None
        response = await create_explanations(request, principal, match["name"], match["ref"], body)
        return await response(scope, receive, send)
