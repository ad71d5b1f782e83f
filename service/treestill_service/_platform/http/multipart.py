"""Receives a multipart form, streaming its files to disk and stopping as soon as one is past its limit.

Starlette's parser limits only fields. It would spool a file of any size, outside our scratch directory, and take
a field that was attached as a file for one, before any limit or name could be checked.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from treestill._base import size_in_words
from treestill_service._platform.database.files import Upload
from treestill_service._platform.http.json_bodies import declared_length, parse_json
from treestill_service._platform.http.routing import service_of
from treestill_service._platform.problems import Problem
from treestill_service._platform.scratch import scratch_directory

_FIELD_BYTES = 2**20
_MOST_FIELDS = 100
# A nameless part this short is a file's path, sent in place of the file.
_PATH_BYTES = 256


@dataclass(frozen=True, kw_only=True)
class FormSpec:
    """A form's parts, by name: the files with their descriptions, and the fields with their JSON schemas."""

    files: Mapping[str, str]
    fields: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    required: tuple[str, ...] = ()

    def openapi(self) -> dict[str, Any]:
        """Describe the form, for a route's `openapi_extra=`."""
        binary = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
        properties = {name: binary | {"description": text} for name, text in self.files.items()} | dict(self.fields)
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        required = {"required": list(self.required)} if self.required else {}
        return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema | required}}}}


@dataclass(frozen=True)
class Form:
    """The parts that were filled in. A browser sends the others too, empty."""

    files: dict[str, Upload] = field(default_factory=dict)
    fields: dict[str, bytes] = field(default_factory=dict)

    def content(self) -> dict[str, str]:
        """Return a hash of each part, which is the same however the form was encoded."""
        fields = {name: hashlib.sha256(text).hexdigest() for name, text in self.fields.items()}
        return fields | {name: upload.sha256 for name, upload in self.files.items()}

    def text(self, name: str) -> str | None:
        try:
            return self.fields[name].decode().strip() if name in self.fields else None
        except UnicodeDecodeError:
            raise Problem(422, "invalid_request", f"The field '{name}' is not UTF-8 text.") from None

    def json_object(self, name: str) -> dict[str, Any] | None:
        value = parse_json(self.fields[name], f"The field '{name}'") if name in self.fields else None
        if value is not None and not isinstance(value, dict):
            raise Problem(422, "invalid_request", f"The field '{name}' must be a JSON object, in braces.")
        return value


@contextlib.asynccontextmanager
async def receive_form(request: Request, spec: FormSpec) -> AsyncIterator[Form]:
    """Read the whole form. Its files last until the block ends. The one named `model` has the model's limit."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    # What HTTP clients send for a form without files, such as one with only `base` and `config`.
    is_url_encoded = media_type.lower() == b"application/x-www-form-urlencoded" and not spec.required
    if not is_url_encoded and (media_type.lower() != b"multipart/form-data" or not options.get(b"boundary")):
        raise _not_multipart()
    settings = service_of(request).settings
    limits = {name: settings.max_model_bytes if name == "model" else settings.max_table_bytes for name in spec.files}
    most = sum(limits.values()) + _FIELD_BYTES * (len(spec.fields) + 1)
    if declared_length(request) > most:
        raise _too_large(limits)
    with scratch_directory() as directory, contextlib.closing(_Receiver(spec, limits, directory)) as receiver:
        try:
            parser = (
                _UrlEncodedParser(receiver)
                if is_url_encoded
                else MultipartParser(options[b"boundary"], receiver.callbacks())
            )
            received = 0
            async for chunk in request.stream():
                if (received := received + len(chunk)) > most:
                    raise _too_large(limits)
                await asyncio.to_thread(parser.write, chunk)
            parser.finalize()
        except FormParserError:
            raise Problem(400, "invalid_form", "The body is not well-formed multipart/form-data.") from None
        except ClientDisconnect:
            pass
        if not receiver.complete:
            raise Problem(400, "incomplete_upload", "The upload broke off, and nothing was stored. Send it again.")
        for name in spec.required:
            if name not in receiver.form.files:
                raise missing_file(name)
        yield receiver.form


def json_field(description: str, schema: dict[str, Any], example: str) -> dict[str, Any]:
    """Describe a form field that holds JSON."""
    content = {"contentMediaType": "application/json", "contentSchema": schema}
    return {"type": "string", "description": description, **content, "examples": [example]}


def missing_file(name: str) -> Problem:
    return Problem(422, "missing_file", f"The form has no file '{name}'.", cure=f"With curl, add -F {name}=@FILE.")


def _not_multipart() -> Problem:
    return Problem(415, "unsupported_media_type", "Send the files as multipart/form-data, as curl's -F does.")


def _too_large(limits: Mapping[str, int]) -> Problem:
    stated = ", ".join(f"{size_in_words(limit)} for '{name}'" for name, limit in limits.items())
    settings = dict.fromkeys(f"TREESTILL_MAX_{'MODEL' if name == 'model' else 'TABLE'}_BYTES" for name in limits)
    cure = f"Send a smaller file, or raise {' or '.join(settings)}."
    return Problem(413, "limit_exceeded", f"The upload is past the limit of {stated}. {cure}")


class _Receiver:
    """Takes the parser's events. A part is a file or a field by its name, however the client attached it."""

    _disposition: dict[bytes, bytes]

    def __init__(self, spec: FormSpec, limits: Mapping[str, int], directory: Path) -> None:
        self.form = Form()
        self.complete = False
        self._spec, self._limits, self._directory = spec, limits, directory
        self._seen: set[str] = set()
        self._file: IO[bytes] | None = None
        self._begin_part()

    def callbacks(self) -> Any:
        return {
            "on_part_begin": self._begin_part,
            "on_header_field": lambda data, start, end: self._header[0].extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._header[1].extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._open_part,
            "on_part_data": self._add,
            "on_part_end": self._end_part,
            "on_end": lambda: setattr(self, "complete", True),
        }

    def add_whole_part(self, name: bytes, content: bytes) -> None:
        self._begin_part()
        self._disposition[b"name"] = name
        self._open_part()
        self._add(content, 0, len(content))
        self._end_part()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _begin_part(self) -> None:
        self._header = (bytearray(), bytearray())
        self._disposition = {}
        self._text, self._digest, self._size = bytearray(), hashlib.sha256(), 0

    def _end_header(self) -> None:
        name, value = self._header
        if name.lower() == b"content-disposition":
            self._disposition = parse_options_header(bytes(value))[1]
        self._header = (bytearray(), bytearray())

    def _open_part(self) -> None:
        name = self._name = self._disposition.get(b"name", b"").decode(errors="replace")
        known = [*self._spec.files, *self._spec.fields]
        if name not in known:
            raise Problem(422, "invalid_request", f"Unknown form part {name!r:.60}. The parts are: {', '.join(known)}.")
        if name in self._seen:
            raise Problem(422, "invalid_request", f"The form has '{name}' twice. Send it once.")
        self._seen.add(name)
        if name in self._spec.files:
            self._file = (self._directory / name).open("wb")

    def _add(self, data: bytes, start: int, end: int) -> None:
        piece = data[start:end]
        self._size += len(piece)
        if self._file is None:
            if self._size > _FIELD_BYTES:
                limit = size_in_words(_FIELD_BYTES)
                raise Problem(413, "limit_exceeded", f"The field '{self._name}' is past the limit of {limit}.")
            self._text += piece
        elif self._size > self._limits[self._name]:
            raise _too_large({self._name: self._limits[self._name]})
        else:
            self._digest.update(piece)
            self._file.write(piece)

    def _end_part(self) -> None:
        self.close()
        part, filename = self._name, self._disposition.get(b"filename")
        if part not in self._spec.files:
            if self._text.strip():
                self.form.fields[part] = bytes(self._text)
        elif filename is None and 0 < self._size < _PATH_BYTES:
            cure = f"With curl, put @ before the path: -F {part}=@FILE."
            raise Problem(422, "missing_file", f"'{part}' was sent as text, not as a file.", cure=cure)
        elif self._size:
            name = PureWindowsPath((filename or b"").decode(errors="replace")).name[:255]
            path = self._directory / part
            self.form.files[part] = Upload(path=path, name=name, sha256=self._digest.hexdigest(), size=self._size)
        elif filename:
            raise Problem(422, "empty_file", f"The file sent as '{part}' is empty. Export it again.")


class _UrlEncodedParser:
    """Reads a form of fields alone, in place of a `MultipartParser`."""

    def __init__(self, receiver: _Receiver) -> None:
        self._receiver, self._body = receiver, bytearray()

    def write(self, chunk: bytes) -> None:
        self._body += chunk
        if len(self._body) > _FIELD_BYTES or self._body.count(b"&") > _MOST_FIELDS:
            raise _not_multipart()

    def finalize(self) -> None:
        # Latin-1 keeps every byte, so that the fields are decoded as a multipart form's are.
        for name, value in parse_qsl(self._body.decode("latin-1"), encoding="latin-1"):
            self._receiver.add_whole_part(name.encode("latin-1"), value.encode("latin-1"))
        self._receiver.complete = True
