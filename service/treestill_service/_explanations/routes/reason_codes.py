"""A model's table of reason codes."""

from typing import Annotated

from fastapi import Query, Request

from treestill._explain import ReasonTable
from treestill_service._explanations.shapes import ReasonCodes
from treestill_service._platform.access.guards import MayDistill, MayRead
from treestill_service._platform.database.connections import Database
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import ModelName, Page, Paging
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._versions.queries.reason_tables import (
    find_reason_table,
    insert_reason_table,
    list_reason_tables,
    table_in_force,
    vocabulary_of,
)
from treestill_service._versions.queries.versions import lock_model, require_model

router = api_router("explanations")
_PATH = "/v1/models/{name}/reason-codes"


def set_reason_codes(database: Database, model: str, table: ReasonTable, created_by: str | None) -> ReasonCodes:
    """Setting the table that is in force changes nothing."""
    with database.write() as connection:
        lock_model(connection, model)
        require_model(connection, model)
        features, subjects = vocabulary_of(connection, model)
        table.require_columns(features)
        table.require_subject(subjects)
        if table_in_force(connection, model) != table.sha256:
            insert_reason_table(connection, model, table, created_by)
        return find_reason_table(connection, model)


@router.put(_PATH, responses=problems(400, 404, 413, 415))
def put_reason_codes(request: Request, principal: MayDistill, name: ModelName, body: ReasonTable) -> ReasonCodes:
    """Map columns to codes and their wording, for every version from now on. Earlier explanations stay as they are."""
    return set_reason_codes(service_of(request).database, name, body, principal.name)


@router.get(_PATH, responses=problems(404))
def get_reason_codes(
    request: Request,
    _: MayRead,
    name: ModelName,
    sha256: Annotated[str | None, Query(pattern="^[0-9a-f]{64}$", description="An earlier table's hash.")] = None,
) -> ReasonCodes:
    """The table in force, or an earlier one."""
    with service_of(request).database.read() as connection:
        return find_reason_table(connection, name, sha256)


@router.get(f"{_PATH}/history", responses=problems(404))
def list_reason_codes(request: Request, _: MayRead, name: ModelName, paging: Paging) -> Page[ReasonCodes]:
    """Every table that the model has had, oldest first."""
    with service_of(request).database.read() as connection:
        return paging.page(list_reason_tables(connection, name, paging))
