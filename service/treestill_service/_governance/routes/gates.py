"""Diffs between versions, and gates on versions that exist."""

from typing import Annotated, Self

from fastapi import Path, Request, Response
from pydantic import Field, SkipValidation, model_validator

from treestill._gate import Check, Gate
from treestill_service._drift.routes import LABEL
from treestill_service._drift.shapes import Selection
from treestill_service._governance.gating import gate_version
from treestill_service._governance.queries import decisions as gate_runs
from treestill_service._governance.shapes import GateRun
from treestill_service._platform.access.guards import MayDistill, MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import (
    HEADER,
    VERSION_PATH,
    ModelName,
    Page,
    Paging,
    Ref,
    RequestBody,
    ShortText,
    Time,
    VersionOrRef,
    idempotency_key,
)
from treestill_service._platform.http.routing import api_router, json_response, service_of
from treestill_service._platform.names import REF_PATTERN
from treestill_service._versions.catalogue import Catalogue
from treestill_service._versions.comparing import compare
from treestill_service._versions.queries.versions import resolve
from treestill_service._versions.shapes import VersionDiff

router = api_router("validation")


class DriftRows(RequestBody):
    """The rows that `drift.` checks are about: some of the stored explanations, or an evaluation's."""

    since: Time | None = None
    until: Time | None = None
    label: ShortText | None = Field(None, description=LABEL)
    evaluation: ShortText | None = Field(None, description="An evaluation's id, also for `evaluation.` checks.")

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.evaluation and (self.since or self.until or self.label):
            raise ValueError("since, until and label choose among stored explanations: leave them or evaluation out")
        return self

    def chosen(self) -> Selection | str:
        return self.evaluation or Selection(since=self.since, until=self.until, label=self.label)


class GateRequest(RequestBody):
    checks: list[SkipValidation[Check]] = Field(min_length=1, examples=[[{"metric": "holdout.r2", "min": 0.9}]])
    baseline: VersionOrRef | None = Field(
        None,
        description="The version that relative checks compare with. Without one they are skipped, and a pass does not "
        "move a protected alias that is set.",
    )
    drift: DriftRows | None = Field(
        None, description="By default, all of the version's explanations or, if it has none, its newest evaluation."
    )


@router.get(f"{VERSION_PATH}/diff/{{other}}", response_model=VersionDiff, responses=problems(404, 410, 429))
async def get_diff(
    request: Request,
    _: MayRead,
    name: ModelName,
    ref: Ref,
    other: Annotated[str, Path(pattern=REF_PATTERN, description="The version to compare it with.", examples=["2"])],
) -> Response:
    """What changed from `ref` to `other`, on the same rows: in the black box, and apart from that, in the tree."""
    service = service_of(request)
    before, after = await service[Catalogue].find(name, ref), await service[Catalogue].find(name, other)
    return json_response(await service.analyses.run(compare, before.stored, after.stored))


@router.post(
    f"{VERSION_PATH}/gates",
    responses=problems(400, 404, 410, 413, 415, 429, 507),
    openapi_extra={"parameters": [HEADER]},
)
async def run_gate(request: Request, principal: MayDistill, name: ModelName, ref: Ref, body: GateRequest) -> GateRun:
    """Judge a version, and append the run to its history. A gate that fails answers 200 too. No alias moves."""
    gate = Gate.parse({"checks": body.checks})
    key = idempotency_key(request, principal, await request.json())
    baseline = None if body.baseline is None else str(body.baseline)
    rows = body.drift.chosen() if body.drift else None
    return await gate_version(service_of(request), name, ref, gate, baseline, principal.name, key, rows)


@router.get(f"{VERSION_PATH}/gates", responses=problems(404, 410))
def list_gate_runs(request: Request, _: MayRead, name: ModelName, ref: Ref, paging: Paging) -> Page[GateRun]:
    """Every judgement of a version, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(gate_runs.list_gate_runs(connection, resolve(connection, name, ref), paging))
