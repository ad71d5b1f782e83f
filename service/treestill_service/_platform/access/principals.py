"""Who is asking, and what they may do."""

from dataclasses import dataclass
from typing import Literal, get_args

from treestill_service._platform.problems import Problem

Scope = Literal["read", "explain", "distill", "approve", "admin"]


@dataclass(frozen=True, kw_only=True)
class Principal:
    """`name` goes into the records that a request makes. Null `models` means every model."""

    name: str | None
    scopes: frozenset[Scope]
    models: frozenset[str] | None = None

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def may_see(self, model: str) -> bool:
        return self.models is None or model in self.models

    def require(self, scope: Scope, model: str | None = None) -> None:
        if not self.may(scope):
            raise Problem(403, "forbidden", f"This needs a key with the scope '{scope}'.")
        if model is not None and not self.may_see(model):
            raise Problem(403, "forbidden", f"This key is limited to other models than '{model:.80}'.")


LOCAL_USER = Principal(name=None, scopes=frozenset(get_args(Scope)))


@dataclass(frozen=True)
class Warrant:
    """Who acts, and why."""

    created_by: str | None
    reason: str | None
