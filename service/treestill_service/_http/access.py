"""Who is asking, and whether they may. Every route names the scope that it needs."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import sqlalchemy as sa
from fastapi import Depends, Request

from treestill_service._problems import Problem

Scope = Literal["read", "explain", "distill", "admin"]


@dataclass(frozen=True, kw_only=True)
class Principal:
    """`name` goes into the records that a request makes. Null `models` means every model."""

    name: str | None
    scopes: frozenset[Scope]
    models: frozenset[str] | None = None

    def may_see(self, model: str) -> bool:
        return self.models is None or model in self.models

    def visible(self, model_column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        """Return the condition that keeps a list to this principal's models."""
        return sa.true() if self.models is None else model_column.in_(self.models)

    def require(self, scope: Scope, model: str | None = None) -> None:
        if scope not in self.scopes:
            raise Problem(403, "forbidden", f"This needs a key with the scope '{scope}'.")
        if model is not None and not self.may_see(model):
            raise Problem(403, "forbidden", f"This key is limited to other models than '{model}'.")


_LOCAL_USER = Principal(name=None, scopes=frozenset(get_args(Scope)))


async def authenticate(request: Request) -> Principal:
    return _LOCAL_USER


@dataclass(frozen=True)
class Requires:
    """A dependency that checks a scope, and the model in the path's `{name}` if there is one."""

    scope: Scope

    async def __call__(self, request: Request) -> Principal:
        if "principal" not in request.scope:
            request.scope["principal"] = await authenticate(request)
        principal: Principal = request.scope["principal"]
        principal.require(self.scope, request.path_params.get("name"))
        return principal


MayRead = Annotated[Principal, Depends(Requires("read"))]
MayExplain = Annotated[Principal, Depends(Requires("explain"))]
MayDistill = Annotated[Principal, Depends(Requires("distill"))]
MayAdminister = Annotated[Principal, Depends(Requires("admin"))]
