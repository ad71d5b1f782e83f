"""The client's HTTP: its retries, and its errors."""

import contextlib
import json
import math
import os
import shutil
import tempfile
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx
import orjson

from treestill._base import ConfigError, DataError, TreestillError
from treestill_service._credentials import Credentials
from treestill_service._platform.addresses import without_credentials

File = str | os.PathLike[str] | bytes

DEFAULT_URL = "http://127.0.0.1:8000"

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_PASSING = (429, 502, 503, 504)
# A diff or an evaluation answers when it is done, and the server gives it ten minutes.
_TIMEOUT = httpx.Timeout(660, connect=10)
_LONGEST_PAUSE_SECONDS = 5


class ApiError(TreestillError):
    """The server refused, or could not be reached, and then `status` is None. `problem` is its whole answer."""

    def __init__(
        self, message: str, code: str, status: int | None = None, problem: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message, code)
        self.status = status
        self.problem = problem or {}


class Transport:
    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ConfigError("The API key holds a character that no key has. Copy it again.")
        address = _address(url)
        self._shown = without_credentials(url)
        # A proxy from the environment cannot reach this machine's own server.
        proxied = address.host not in _LOOPBACK
        self._http = httpx.Client(base_url=address, headers=headers, timeout=_TIMEOUT, trust_env=proxied)
        if not api_key:
            self._http.event_hooks["request"].append(Credentials(url))
        self._patience = patience
        self._has_answered = False

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **parameters: Any) -> Any:
        return self.send("GET", path, params=given(**parameters) or None)

    def items(self, path: str, **parameters: Any) -> Iterator[Any]:
        page = self.get(path, limit=500, **parameters)
        yield from page["items"]
        while page["next"]:
            page = self.get(f"{path}?{page['next'].partition('?')[2]}")  # Its path repeats any prefix in our URL.
            yield from page["items"]

    def put(self, path: str, **members: Any) -> Any:
        return self.send("PUT", path, json=given(**members))

    def post(self, path: str, **members: Any) -> Any:
        return self.send("POST", path, json=given(**members), key=str(uuid.uuid4()))

    def upload(self, path: str, files: Mapping[str, File | None], **fields: Any) -> Any:
        parts: dict[str, Any] = {}
        for name, value in given(**fields).items():
            text = json.dumps(dict(value), default=str) if isinstance(value, Mapping) else str(value)
            parts[name] = (None, text.encode(errors="replace"))
        with contextlib.ExitStack() as opened:
            for role, file in given(**files).items():
                if isinstance(file, bytes):
                    parts[role] = (role, file)
                    continue
                try:
                    parts[role] = (Path(file).name, opened.enter_context(_as_one_file(Path(file))))
                except OSError as error:
                    raise DataError(f"The {role} file {file} cannot be read: {error.strerror}.") from None
            return self.send("POST", path, files=parts, key=str(uuid.uuid4()))

    def send(self, method: str, path: str, *, json: Any = None, key: str | None = None, **options: Any) -> Any:
        """Return the answer's JSON. A request that stores something needs a `key`, which makes it safe to repeat."""
        headers = {"Idempotency-Key": key} if key else {}
        if json is not None:
            headers["Content-Type"], options["content"] = "application/json", _encode(json)
        return self._patiently(lambda: self._attempt(method, path, headers=headers, **options))

    def download(self, path: str, destination: str | os.PathLike[str], body: Any = None, **parameters: Any) -> None:
        """Save an answer of any size. The file appears only once it is whole."""
        target = Path(destination)
        part = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            self._patiently(lambda: self._attempt("POST" if body else "GET", path, part, params=parameters, json=body))
            part.replace(target)
        except OSError as error:
            raise DataError(f"The file {target} cannot be written: {error.strerror}.") from None
        finally:
            with contextlib.suppress(OSError):
                part.unlink()

    def _patiently(self, attempt: Callable[[], Any]) -> Any:
        failing_since, pause = None, 0.25
        while True:
            try:
                return attempt()
            except ApiError as error:
                # A server that has never answered is more likely a wrong URL than a restart.
                passing = self._has_answered if error.status is None else error.status in _PASSING
                failing_since = failing_since or time.monotonic()
                if not passing or time.monotonic() + pause > failing_since + self._patience:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _attempt(self, method: str, path: str, saved_to: Path | None = None, **options: Any) -> Any:
        try:
            with self._http.stream(method, path, **options) as response:
                if saved_to is not None and response.is_success and "content-disposition" in response.headers:
                    with saved_to.open("wb") as file:
                        return file.writelines(response.iter_bytes())
                response.read()
        except httpx.RequestError as error:
            cure = "Start it with 'treestill serve', or name another with --url or TREESTILL_URL."
            cause = str(error).rstrip(".") or type(error).__name__
            raise ApiError(f"The server at {self._shown} did not answer: {cause}. {cure}", "unreachable") from None
        self._has_answered = True
        status = response.status_code
        with contextlib.suppress(ValueError, LookupError, TypeError):
            answer = response.json()
            if response.is_success and saved_to is None:
                return answer
            raise ApiError(answer["detail"], answer["code"], status, answer)
        target = without_credentials(response.headers["location"]) if response.has_redirect_location else None
        cure = f"It points to {target}." if target else "Check the URL."
        detail = f"{self._shown} answered {status} {response.reason_phrase}, but not as Treestill does. {cure}"
        raise ApiError(detail, "unexpected_response", status)


def server_url(given: str | None) -> str:
    return (given or os.environ.get("TREESTILL_URL") or DEFAULT_URL).rstrip("/")


def api_path(*segments: int | str) -> str:
    return "/".join(["/v1", *(quote(str(segment), safe="", errors="replace") for segment in segments)])


def given(**values: Any) -> dict[str, Any]:
    present = {name: value for name, value in values.items() if value is not None}
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in present.items()}


def _address(url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address
    raise ConfigError(f"The server's URL must start with http:// or https://, as {DEFAULT_URL} does.")


def _encode(body: Any) -> bytes:
    try:
        content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise DataError(f"The request cannot be written as JSON: {error}.") from None
    # JSON has no infinity, and orjson writes null for it, which the server would take for a missing value.
    if b"null" in content and (place := _infinite_at(body)) is not None:
        detail = f"{place.lstrip('.')} is not finite. Give a finite number, or None if it is missing."
        raise ApiError(detail, "invalid_data", 422)
    return content


def _infinite_at(value: Any) -> str | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float):
        return "" if math.isinf(value) else None
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    for key, item in items:
        if (place := _infinite_at(item)) is not None:
            return f"[{key}]{place}" if isinstance(key, int) else f".{key}{place}"
    return None


@contextlib.contextmanager
def _as_one_file(path: Path) -> Iterator[IO[bytes]]:
    """A folder of Parquet parts travels as a zip. It has no dates, so the same parts give the same bytes."""
    with tempfile.TemporaryFile() if path.is_dir() else path.open("rb") as file:
        if path.is_dir():
            with zipfile.ZipFile(file, "w") as archive:
                for part in sorted(filter(Path.is_file, path.rglob("*"))):
                    member = zipfile.ZipInfo(part.relative_to(path).as_posix())
                    with part.open("rb") as source:
                        # Only Parquet is sent, lest a wrong path upload a person's other files.
                        if source.read(4) == b"PAR1":
                            source.seek(0)
                            with archive.open(member, "w", force_zip64=True) as target:
                                shutil.copyfileobj(source, target)
                        else:
                            archive.writestr(member, b"")
                if not any(member.file_size for member in archive.infolist()):
                    raise DataError(f"{path} is a folder with no Parquet parts. Name one file.")
        yield file
