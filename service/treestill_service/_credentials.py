"""What the client sends when it has no key: a pipeline's token, or the session of `treestill login`."""

import hashlib
import math
import os
import time
from pathlib import Path

import httpx

from treestill._base import ConfigError

_RENEWAL_SECONDS = 60


def session_file(url: str) -> Path:
    """Each server has its own, so that no session is ever sent to another."""
    return _folder() / f"session-{hashlib.sha256(url.encode()).hexdigest()[:32]}"


def kept_sessions() -> list[str]:
    try:
        return [file.read_text("utf-8", "replace").strip() for file in sorted(_folder().glob("session-*"))]
    except (OSError, RuntimeError):
        return []


def _folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "treestill"


class Credentials:
    """Signs each request anew, since a pipeline's token can end before its job does."""

    def __init__(self, url: str) -> None:
        self._url, self._token, self._renew_at = url, "", -math.inf

    def __call__(self, request: httpx.Request) -> None:
        if token := self._find().strip():
            if not (token.isascii() and token.isprintable()):
                raise ConfigError("The token holds a character that no token has. Its file must hold nothing else.")
            request.headers["Authorization"] = f"Bearer {token}"

    def _find(self) -> str:
        if path := os.environ.get("TREESTILL_TOKEN_FILE"):
            try:
                return Path(path).read_text("utf-8-sig", "replace")
            except OSError as error:
                raise ConfigError(f"TREESTILL_TOKEN_FILE, {path}, cannot be read: {error.strerror}.") from None
        if audience := os.environ.get("TREESTILL_GITHUB_AUDIENCE"):
            if time.monotonic() > self._renew_at:
                self._token, self._renew_at = _from_github(audience), time.monotonic() + _RENEWAL_SECONDS
            return self._token
        try:
            return session_file(self._url).read_text("utf-8", "replace")
        except (OSError, RuntimeError):  # Not signed in, or a user without a home.
            return ""


def _from_github(audience: str) -> str:
    try:
        url = httpx.URL(os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"]).copy_add_param("audience", audience)
        headers = {"Authorization": f"Bearer {os.environ['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"}
        return str(httpx.get(url, headers=headers, timeout=30).raise_for_status().json()["value"])
    except (KeyError, ValueError, httpx.HTTPStatusError):
        raise ConfigError("GitHub Actions gave no token. The job needs the permission 'id-token: write'.") from None
