"""Making explanations, and fetching a stored one."""

from typing import Annotated, Any, Self

from fastapi import Request, Response
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from treestill._audit.shapes import ExplanationBody
from treestill._tree.document import Label
from treestill_service._http.access import MayExplain, MayRead
from treestill_service._http.errors import problems
from treestill_service._http.parameters import (
    VERSION_PATH,
    Instances,
    ModelName,
    RecordId,
    Ref,
    RequestBody,
    ShortText,
    Timestamp,
)
from treestill_service._http.routing import api_router, runtime_of
from treestill_service._serving.explaining import Question, explain
from treestill_service._storage.explanations import find_explanation

router = api_router("explanations")


class ExplanationRequest(RequestBody):
    instances: Instances
    prediction_ids: list[ShortText | None] | None = Field(
        None, description="Your own ids, one per instance, to find the explanations by.", examples=[["loan-1042"]]
    )
    black_box: bool = Field(True, description="Run the black box too, and say whether the tree agrees with it.")
    reasons_for: Label | None = Field(
        None, description="The class, output or direction (`higher`, `lower`) that the reasons argue for."
    )
    production_scores: list[float | list[float] | None] | None = Field(
        None, description="What production gave, one per instance. It is stored, and checked against the model file."
    )

    @model_validator(mode="after")
    def _require_one_each(self) -> Self:
        for name, entries in (("prediction_ids", self.prediction_ids), ("production_scores", self.production_scores)):
            if entries is not None and len(entries) != len(self.instances):
                raise ValueError(f"there are {len(self.instances)} instances but {len(entries)} {name}: give one each")
        return self


class Explanation(ExplanationBody):
    """One row's explanation, exactly as it was stored."""

    id: Annotated[str, Field(examples=["06630c4a1f2b3c9d41e07a55b2000000"])]
    prediction_id: Annotated[str | None, Field(examples=["loan-1042"])]
    created_at: Timestamp
    created_by: Annotated[str | None, Field(description="The name of the key that asked.")]
    model: Annotated[str, Field(examples=["loans"])]
    version: Annotated[int, Field(examples=[1])]
    tree_sha256: str
    model_sha256: str
    instance: Annotated[dict[str, Any], Field(description="As it was sent.")]


class Explanations(TypedDict):
    explanations: list[Explanation]


def explanations_response(bodies: list[bytes]) -> Response:
    return Response(b'{"explanations":[%b]}' % b",".join(bodies), media_type="application/json")


@router.post(
    f"{VERSION_PATH}/explanations", response_model=Explanations, responses=problems(400, 404, 410, 413, 415, 507)
)
async def create_explanations(
    request: Request, principal: MayExplain, name: ModelName, ref: Ref, body: ExplanationRequest
) -> Response:
    """Explain each instance. All the explanations are stored before the reply, or none is."""
    runtime = runtime_of(request)
    served = await runtime.catalogue.find(name, ref)
    answers = await explain(runtime.black_boxes, served, Question(**vars(body), asked_by=principal.name))
    await runtime.ledger.record(answers)
    return explanations_response(answers.bodies)


@router.get("/v1/explanations/{id}", response_model=Explanation, responses=problems(404, 410))
def get_explanation(request: Request, principal: MayRead, explanation_id: RecordId) -> Response:
    """A stored explanation, byte for byte as it was first sent."""
    with runtime_of(request).database.read() as connection:
        row = find_explanation(connection, explanation_id, principal.may_see)
    return Response(row.body, media_type="application/json")
