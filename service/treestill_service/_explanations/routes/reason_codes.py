"""A model's table of reason codes."""

from typing import Annotated

from fastapi import Query, Request

from treestill._explain import ReasonTable
from treestill_service._explanations.shapes import ReasonCodes
from treestill_service._platform.access.guards import MayDistill, MayRead
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import ModelName, Page, Paging
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._versions.queries import reason_tables as tables
from treestill_service._versions.queries.versions import lock_model, require_model

router = api_router("explanations")
_PATH = "/v1/models/{name}/reason-codes"


@router.put(_PATH, responses=problems(400, 404, 413, 415))
def put_reason_codes(request: Request, principal: MayDistill, name: ModelName, body: ReasonTable) -> ReasonCodes:
    """Map columns to codes and their wording, for every version from now on. Earlier explanations stay as they are."""
    with service_of(request).database.write() as connection:
        lock_model(connection, name)
        require_model(connection, name)
        features, subjects = tables.vocabulary_of(connection, name)
        body.require_columns(features)
        body.require_subject(subjects)
        if tables.table_in_force(connection, name) != body.sha256:  # Setting the one in force changes nothing.
            tables.insert_reason_table(connection, name, body, principal.name)
        return tables.find_reason_table(connection, name)


@router.get(_PATH, responses=problems(404))
def get_reason_codes(
    request: Request,
    _: MayRead,
    name: ModelName,
    sha256: Annotated[str | None, Query(pattern="^[0-9a-f]{64}$", description="An earlier table's hash.")] = None,
) -> ReasonCodes:
    """The table in force, or an earlier one."""
    with service_of(request).database.read() as connection:
        return tables.find_reason_table(connection, name, sha256)


@router.get(f"{_PATH}/history", responses=problems(404))
def list_reason_codes(request: Request, _: MayRead, name: ModelName, paging: Paging) -> Page[ReasonCodes]:
    """Every table that the model has had, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(tables.list_reason_tables(connection, name, paging))
