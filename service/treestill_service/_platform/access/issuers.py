"""Calls an OpenID Connect issuer, holds its keys, and checks its tokens."""

import asyncio
import contextlib
import math
import os
import time
from typing import Any
from urllib.parse import quote

import httpx
import jwt

from treestill_service._platform.access.trust import LOOPBACK, Claims, Trust, is_name, require_safe_url
from treestill_service._platform.logs import log
from treestill_service._platform.problems import Problem

KEYS_SECONDS = 300
REST_SECONDS = 5
_CALL_SECONDS = 5
_CALLS_PER_SECOND = 20
_SKEW_SECONDS = 60
_RSA = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
_CURVES = ["ES256", "ES384", "ES512", "EdDSA"]
_Key = tuple[jwt.PyJWK, list[str]]


class Issuer:
    """Nothing is fetched until it is needed, so a server starts while its issuer is down."""

    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self._metadata: dict[str, Any] = {}
        self._keys: list[_Key] = []
        self._stale_at = self._rested_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._second = self._calls = 0
        proxied, unpooled = httpx.URL(trust.url).host not in LOOPBACK, httpx.Limits(max_keepalive_connections=0)
        self._http = httpx.AsyncClient(trust_env=proxied, limits=unpooled, headers={"Accept": "application/json"})

    async def metadata(self) -> dict[str, Any]:
        """Return what the issuer last said of itself. Once that is known, a request waits a second at most for news."""
        if time.monotonic() > self._stale_at:
            await asyncio.wait([self._refresh()], timeout=1)
        if not self._metadata and self._fetching:
            await asyncio.wait([self._fetching])
        if not self._metadata:
            raise self._unavailable()
        return self._metadata

    async def verify(self, token: str, audience: str) -> Claims:
        await self.metadata()
        claims = self._decode(token, audience)
        if claims is None and self._fetching:
            if self._fetching.done() and time.monotonic() > self._rested_at:  # Its key may be new.
                self._rested_at = time.monotonic() + REST_SECONDS
                self._refresh()
            await asyncio.wait([self._fetching])
            claims = self._decode(token, audience)
        if claims is None:
            raise invalid_token("none of its issuer's keys has signed it")
        # Clocks may differ about when it began, but not to its advantage about when it ends.
        if float(claims["exp"]) <= time.time():
            raise invalid_token("it has expired")
        if not is_name(claims["sub"]):
            raise invalid_token("its subject is no name")
        return claims

    async def scope(self) -> str:
        offered = (await self.metadata()).get("scopes_supported") or ["email", "profile"]
        return self.trust.scope or " ".join(["openid", *sorted({"email", "profile", "groups"}.intersection(offered))])

    async def address_of(self, endpoint: str) -> str:
        try:
            return require_safe_url((await self.metadata())[endpoint])
        except (KeyError, ValueError):
            detail = f"{self.trust.url} has no usable {endpoint}, which this way of signing in needs."
            raise Problem(403, "sign_in_failed", detail) from None

    async def post(self, endpoint: str, client: str, **form: str) -> dict[str, Any]:
        """Call an endpoint as this client. Anyone can start to sign in, so these calls are rationed."""
        url, metadata, second = await self.address_of(endpoint), self._metadata, int(time.monotonic())
        self._second, self._calls = second, self._calls + 1 if second == self._second else 1
        if self._calls > _CALLS_PER_SECOND:
            raise Problem(429, "too_many_sign_ins", "Too many are signing in. Try again in a few seconds.")
        auth, form["client_id"] = None, client
        if client == self.trust.client_id and (secret := os.environ.get(self.trust.client_secret_variable or "")):
            if "client_secret_basic" in metadata.get("token_endpoint_auth_methods_supported", ["client_secret_basic"]):
                auth = quote(client, safe=""), quote(secret, safe="")
            else:
                form["client_secret"] = secret
        answer = await self._call("POST", url, data=form, auth=auth)
        if "error" in answer:
            raise refused(answer)
        return answer

    async def redeem(self, client: str, nonce: str | None, **form: str) -> Claims:
        """Trade a code for a person's claims. Some issuers give all but the subject only at their userinfo endpoint."""
        tokens = await self.post("token_endpoint", client, **form)
        claims = await self.verify(str(tokens.get("id_token")), client)
        if claims.get("azp", client) != client or (nonce and claims.get("nonce") != nonce):
            raise invalid_token("it was made for another sign-in")
        more = {}
        with contextlib.suppress(Problem, KeyError):
            bearer = {"Authorization": f"Bearer {tokens['access_token']}"}
            more = await self._call("GET", self._metadata["userinfo_endpoint"], headers=bearer)
        return self.trust.relevant((more if more.get("sub") == claims["sub"] else {}) | claims)

    def _decode(self, token: str, audience: str) -> Claims | None:
        """Return None if no known key has signed it."""
        expected: Any = {"audience": audience, "issuer": self._metadata["issuer"], "leeway": _SKEW_SECONDS}
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _RSA + _CURVES:
                raise invalid_token("its algorithm is not one with a public key")
            for key, algorithms in self._keys:
                if header.get("kid", key.key_id) == key.key_id and header["alg"] in algorithms:
                    with contextlib.suppress(jwt.InvalidSignatureError):
                        return jwt.decode(token, key.key, algorithms, {"require": ["exp", "sub"]}, **expected)
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            raise invalid_token(str(error).rstrip(".")) from None
        return None

    def _refresh(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._stale_at = math.inf
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        """Whatever goes wrong, the keys that are known stay."""
        lifetime = REST_SECONDS
        try:
            metadata = await self._call("GET", f"{self.trust.url.rstrip('/')}/.well-known/openid-configuration")
            if not self.trust.is_for(metadata.get("issuer")):
                raise ValueError(f"it calls itself {metadata.get('issuer')!r:.200}")
            published = (await self._call("GET", metadata["jwks_uri"]))["keys"]
            self._metadata, self._keys = metadata, [*filter(None, map(_signing_key, published))]
            lifetime = KEYS_SECONDS
        except Exception as error:
            log.warning("issuer_unavailable", issuer=self.trust.url, cause=repr(error.__context__ or error)[:300])
        finally:
            self._stale_at = time.monotonic() + lifetime

    async def _call(self, method: str, url: str, **options: Any) -> dict[str, Any]:
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                response = await self._http.request(method, require_safe_url(url), **options)
            return dict((response if response.is_client_error else response.raise_for_status()).json())
        except (httpx.HTTPError, TimeoutError, ValueError, TypeError):
            raise self._unavailable() from None

    def _unavailable(self) -> Problem:
        return Problem(503, "issuer_unavailable", f"The issuer {self.trust.url} is not answering. Try again soon.")


def _signing_key(published: dict[str, Any]) -> _Key | None:
    """The key says which algorithms it is for. A token's header never does."""
    try:
        key = jwt.PyJWK(published)
    except (jwt.PyJWTError, ValueError, LookupError):
        return None
    algorithms = _RSA if key.key_type == "RSA" and "alg" not in published else [key.algorithm_name]
    return (key, algorithms) if key.public_key_use in (None, "sig") else None


def issuer_named(token: str) -> Any:
    """Read whom a token claims to be from, only to choose among the operator's issuers."""
    try:
        return jwt.decode(token, options={"verify_signature": False}).get("iss")
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise invalid_token("it is not a JSON Web Token") from None


def invalid_token(cause: str) -> Problem:
    return Problem(401, "invalid_token", f"The token was refused: {cause:.200}.")


def refused(answer: Any) -> Problem:
    error = str(answer["error"])[:80]
    detail = f"The issuer answered '{error}'. {answer.get('error_description', '')!s:.300}"
    return Problem(403, "sign_in_failed", detail.strip(), {"error": error})
