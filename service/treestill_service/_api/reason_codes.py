"""A model's table of reason codes."""

from typing import Annotated

from fastapi import Query, Request

from treestill._explain import ReasonTable
from treestill_service._actions.set_reason_codes import set_reason_codes
from treestill_service._base.documents import ReasonCodes
from treestill_service._http.access import MayDistill, MayRead
from treestill_service._http.errors import problems
from treestill_service._http.paging import Page, Paging
from treestill_service._http.parameters import ModelName
from treestill_service._http.routing import api_router, runtime_of
from treestill_service._store.reason_tables import find_reason_table, list_reason_tables

router = api_router("explanations")

_PATH = "/v1/models/{name}/reason-codes"


@router.put(_PATH, responses=problems(400, 404, 413, 415))
def put_reason_codes(request: Request, principal: MayDistill, name: ModelName, body: ReasonTable) -> ReasonCodes:
    """Map columns to codes and their wording, for every version from now on. Earlier explanations stay as they are."""
    return set_reason_codes(runtime_of(request).database, name, body, principal.name)


@router.get(_PATH, responses=problems(404))
def get_reason_codes(
    request: Request,
    _: MayRead,
    name: ModelName,
    sha256: Annotated[str | None, Query(pattern="^[0-9a-f]{64}$", description="An earlier table's hash.")] = None,
) -> ReasonCodes:
    """The table in force, or an earlier one."""
    with runtime_of(request).database.read() as connection:
        return find_reason_table(connection, name, sha256)


@router.get(f"{_PATH}/history", responses=problems(404))
def list_reason_codes(request: Request, _: MayRead, name: ModelName, paging: Paging) -> Page[ReasonCodes]:
    """Every table that the model has had, oldest first."""
    with runtime_of(request).database.read() as connection:
        return paging.page(list_reason_tables(connection, name, paging))
