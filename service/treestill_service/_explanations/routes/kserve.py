"""The KServe V1 protocol."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import Depends, Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from treestill._tree import Label
from treestill_service._explanations.routes.explaining import (
    EXPLANATION_PROBLEMS,
    ExplanationRequest,
    Explanations,
    explain_body,
)
from treestill_service._explanations.shapes import Explanation
from treestill_service._platform.access.guards import MayExplain, Requires
from treestill_service._platform.http.errors import KSERVE, problems
from treestill_service._platform.http.parameters import HEADER, REF_MEANING, ModelName, or_else
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._platform.names import DEFAULT_REF, REF_PATTERN
from treestill_service._platform.problems import Problem
from treestill_service._versions.catalogue import Catalogue

router = api_router("explanations")
# Some releases of KServe's client send no Content-Type. Other sites' pages are kept out by their origin, not by that.
router.strict_content_type = False

RefInQuery = Annotated[str, Query(pattern=REF_PATTERN, description=REF_MEANING)]


class KServeRequest(ExplanationRequest):
    instances: list[Annotated[dict[str, Any] | list[Any], or_else("give an object, or a list of values")]] = Field(  # type: ignore[assignment]
        min_length=1, description="Objects, or lists in the order of the tree's `features`."
    )


class KServeAnswer(Explanations):
    """A prediction is the black box's label, value or values. It is null where the black box gave none."""

    predictions: list[Label | float | list[float] | None]


class ModelReadiness(TypedDict):
    name: str
    ready: bool


@router.post(
    "/v1/models/{name}:explain",
    response_model=KServeAnswer,
    responses=EXPLANATION_PROBLEMS,
    openapi_extra={"parameters": [HEADER], KSERVE: "V1"},
)
async def explain_for_kserve(
    request: Request, principal: MayExplain, name: ModelName, body: KServeRequest, ref: RefInQuery = DEFAULT_REF
) -> Response:
    """The KServe V1 protocol. The explanations are stored like any others."""
    bodies = await asyncio.to_thread(list, (await explain_body(request, principal, name, ref, body)).texts)
    predictions = [_prediction(orjson.loads(text)) for text in bodies]
    return json_response({"predictions": predictions, "explanations": list(map(orjson.Fragment, bodies))})


@router.get(
    "/v1/models/{name:without_verb}",
    dependencies=[Depends(Requires("read", ("explain",)))],
    responses=problems(404),
    openapi_extra={KSERVE: "V1"},
)
async def check_model_readiness(request: Request, name: ModelName, ref: RefInQuery = DEFAULT_REF) -> ModelReadiness:
    """The KServe V1 protocol. A model is ready unless the version has been withdrawn, or none will do."""
    try:
        await service_of(request)[Catalogue].find(name, ref)
    except Problem as problem:
        if problem.code not in ("version_withdrawn", "no_default_version"):
            raise
        return {"name": name, "ready": False}
    return {"name": name, "ready": True}


def _prediction(explanation: Explanation) -> Label | float | list[float] | None:
    answer = explanation["black_box"]
    if answer is None:
        return None
    if answer["label"] is not None:
        return answer["label"]
    return answer["output"][0] if len(answer["output"]) == 1 else answer["output"]
