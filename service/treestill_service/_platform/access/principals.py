"""Who is asking, and what they may do."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self, get_args

from treestill_service._platform.problems import Problem

Scope = Literal["read", "explain", "distill", "approve", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


@lru_cache(1024)
def expression_for(patterns: frozenset[str]) -> str:
    """Return a regular expression that Python and Postgres read alike. A pattern's `*` is any run of characters."""
    return "^(" + "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in sorted(patterns)) + ")$"


@dataclass(frozen=True)
class Grant:
    """Scopes on the models that match these patterns. Null `models` means every model."""

    scopes: frozenset[Scope]
    models: frozenset[str] | None = None

    def gives(self, scope: Scope, model: str | None = None) -> bool:
        covers = model is None or self.models is None or re.fullmatch(expression_for(self.models), model)
        return bool(covers) and (scope in self.scopes or "admin" in self.scopes)


@dataclass(frozen=True, kw_only=True)
class Principal:
    """`name` goes into the records that a request makes. `person` is a token's issuer and subject, spaced.

    Grants can differ by model, so a request sees only the models on which it has one scope of each of its `needs`.
    `model` is the one in its path. `holder` is the `selves` of the person whose key it is.
    """

    name: str | None
    grants: tuple[Grant, ...]
    person: str | None = None
    holder: frozenset[str] = frozenset()
    needs: frozenset[tuple[Scope, ...]] = frozenset({SCOPES})
    model: str | None = None

    @property
    def identity(self) -> str | None:
        """Unlike a name, this is never shared and never changes."""
        return self.person or self.name

    @property
    def selves(self) -> frozenset[str]:
        """Two who share any of these are the same. Only an email means one person at every issuer."""
        email = self.name.casefold() if self.name and "@" in self.name else None
        return self.holder.union(filter(None, (self.identity, email)))

    @property
    def limits(self) -> list[frozenset[str]]:
        """A model is in sight if it matches a pattern of each of these sets."""
        useful = ([grant.models for grant in self.grants if any(map(grant.gives, need))] for need in self.needs)
        wholes = (frozenset[str]().union(*filter(None, sets)) for sets in useful if None not in sets)
        return [patterns for patterns in wholes if "*" not in patterns]

    @property
    def models(self) -> frozenset[str] | None:
        """The narrowest of its limits, to show."""
        return min(self.limits, key=len, default=None)

    def needing(self, scopes: tuple[Scope, ...], model: str | None) -> Self:
        """Require one of these scopes, and keep from now on to the models that it is held on."""
        self.require(next((scope for scope in scopes if self.may(scope, model)), scopes[0]), model)
        return self if len(self.grants) == 1 else replace(self, needs=self.needs | {scopes}, model=model)

    def may(self, scope: Scope, model: str | None = None) -> bool:
        return any(grant.gives(scope, model or self.model) for grant in self.grants)

    def may_see(self, model: str) -> bool:
        return all(any(self.may(scope, model) for scope in need) for need in self.needs)

    def require(self, scope: Scope, model: str | None = None) -> None:
        if self.may(scope, model):
            return
        if self.person:
            place = f" on '{model:.80}'" if model else ""
            raise Problem(403, "forbidden", f"No grant gives {self.name} the scope '{scope}'{place}.")
        if model and self.may(scope):
            raise Problem(403, "forbidden", f"This key is limited to other models than '{model:.80}'.")
        raise Problem(403, "forbidden", f"This needs a key with the scope '{scope}'.")


LOCAL_USER = Principal(name=None, grants=(Grant(frozenset(SCOPES)),))


@dataclass(frozen=True)
class Warrant:
    """Who acts, and why."""

    created_by: str | None
    reason: str | None
