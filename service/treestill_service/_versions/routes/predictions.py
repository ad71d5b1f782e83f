"""The tree's outputs alone."""

import asyncio
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel, Field

from treestill._tree import Label
from treestill_service._platform.access.guards import MayExplain
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import VERSION_PATH, Instances, ModelName, Ref, RequestBody
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._versions.catalogue import Catalogue, ServedVersion

router = api_router("predictions")


class PredictionRequest(RequestBody):
    instances: Instances


class Predictions(BaseModel):
    """One entry per instance. A classifier's outputs are its probabilities, in the order of the tree's `classes`."""

    model: str = Field(examples=["loans"])
    version: int = Field(examples=[1])
    outputs: list[list[float]] = Field(examples=[[[0.82, 0.18]]])
    leaves: list[int] = Field(examples=[[3]])
    labels: list[Label] | None = Field(description="Null for a regressor.", examples=[["repaid"]])


@router.post(f"{VERSION_PATH}/predictions", response_model=Predictions, responses=problems(400, 404, 410, 413, 415))
async def predict(request: Request, _: MayExplain, name: ModelName, ref: Ref, body: PredictionRequest) -> Response:
    """Run the tree without the black box. Nothing is stored."""
    served = await service_of(request)[Catalogue].find(name, ref)
    return await asyncio.to_thread(_predict, served, body.instances)


def _predict(served: ServedVersion, instances: list[dict[str, Any]]) -> Response:
    tree, stored = served.tree, served.stored
    typed = served.reader.read(instances)
    served.spellcheck.check_rows(typed.columns)
    leaves, outputs = tree.run(typed.columns)
    classes = tree.classes
    labels = classes and [classes[index] for index in tree.class_indices(outputs)]
    answers = {"outputs": outputs.tolist(), "leaves": leaves.tolist(), "labels": labels}
    return json_response({"model": stored.model, "version": stored.version, **answers})
