"""The operator's file of OpenID Connect issuers, and what their claims grant."""

import os
from pathlib import Path
from typing import Annotated, Any

import httpx
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from treestill_service._platform.access.principals import Grant, Principal, Scope
from treestill_service._platform.names import MODELS_PATTERN
from treestill_service._platform.settings import operators_file

Claims = dict[str, Any]
LOOPBACK = ("127.0.0.1", "::1", "localhost")


def require_safe_url(url: str) -> str:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from None
    if not (address.host and address.scheme == "https") and not (address.host in LOOPBACK and address.scheme == "http"):
        raise ValueError("an issuer's addresses must be https, or http on loopback")
    return url


class Rule(BaseModel, extra="forbid"):
    claims: Claims
    scopes: frozenset[Scope] = Field(min_length=1)
    models: frozenset[Annotated[str, StringConstraints(pattern=MODELS_PATTERN)]] | None = Field(None, min_length=1)


class Trust(BaseModel, extra="forbid"):
    """One of the file's `issuers`. docs/sign-in.md describes each key."""

    url: Annotated[str, AfterValidator(require_safe_url)]
    audience: str = Field(min_length=1)
    client_id: str | None = None
    client_secret_variable: str | None = None
    device_client_id: str | None = None
    scope: str | None = None
    grants: list[Rule] = []

    def is_for(self, issuer: Any) -> bool:
        return isinstance(issuer, str) and issuer.rstrip("/") == self.url.rstrip("/")

    def relevant(self, claims: Claims) -> Claims:
        """Keep what names or entitles a person. An address that the issuer calls unverified does neither."""
        names = {"iss", "sub", "email", *(name for rule in self.grants for name in rule.claims)}
        if claims.get("email_verified") in (False, "false") or not is_name(claims.get("email")):
            names.remove("email")
        return {name: claims[name] for name in names if name in claims}

    def principal(self, claims: Claims) -> Principal:
        grants = tuple(Grant(rule.scopes, rule.models) for rule in self.grants if _holds(rule.claims, claims))
        return person_with(claims, grants)


def person_with(claims: Claims, grants: tuple[Grant, ...] = ()) -> Principal:
    person = f"{claims['iss'].rstrip('/')} {claims['sub']}"
    return Principal(name=claims.get("email", claims["sub"]), person=person, grants=grants)


class _File(BaseModel, extra="forbid"):
    issuers: list[Trust] = Field(min_length=1)


def read_trusts(path: Path) -> list[Trust]:
    with operators_file("OIDC_FILE", path) as document:
        trusts = _File.model_validate(document).issuers
        if len({trust.url.rstrip("/") for trust in trusts}) < len(trusts):
            raise ValueError("an issuer is listed twice")
        for variable in (trust.client_secret_variable for trust in trusts):
            if variable and not os.environ.get(variable):
                raise ValueError(f"the variable {variable}, which should hold a client's secret, is not set")
    return trusts


def is_name(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 320 and value.isprintable()


def _holds(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_holds(value, given.get(name)) for name, value in wanted.items())
    options = [given, *given] if isinstance(given, list) else [given]
    return any(type(option) is type(wanted) and option == wanted for option in options)
