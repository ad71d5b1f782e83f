"""The files that a version was made from."""

import itertools
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from treestill._base import NO_MODEL_FILE
from treestill_service._platform.access.guards import MayAdminister, MayRead
from treestill_service._platform.database.files import read_file
from treestill_service._platform.http.errors import problems
from treestill_service._platform.http.parameters import VERSION_PATH, ModelName, Ref
from treestill_service._platform.http.routing import api_router, service_of
from treestill_service._platform.jobs.queries import Role
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import find_version, require_files

router = api_router("versions")

_BYTES = "application/octet-stream"
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}},
    **problems(404, 410),
}


@router.get(f"{VERSION_PATH}/model.onnx", response_class=Response, responses=_RESPONSES)
def download_model(request: Request, _: MayRead, name: ModelName, ref: Ref) -> Response:
    """The black box, as it was uploaded. Its SHA-256 is an explanation's `model_sha256`."""
    return _download(request, name, ref, "model", "model.onnx")


@router.get(f"{VERSION_PATH}/tables/{{role}}", response_class=Response, responses=_RESPONSES)
def download_table(
    request: Request, _: MayAdminister, name: ModelName, ref: Ref, role: Literal["data", "evaluation"]
) -> Response:
    """A table, as it was uploaded. It can hold personal data, so this needs an admin key."""
    return _download(request, name, ref, role, role)


def _download(request: Request, model: str, ref: str, role: Role, suffix: str) -> Response:
    database = service_of(request).database
    with database.read() as connection:
        version = find_version(connection, model, ref)
        if role == "model" and role not in version.files:
            raise Problem(404, "no_model_file", NO_MODEL_FILE)
        if role not in version.files:
            raise Problem(404, "table_not_found", f"Version {version.subject} was made without an evaluation table.")
        require_files(connection, version, [role])
    chunks = read_file(database, version.files[role])
    first = next(chunks)  # While an error can still have a status.
    headers = {"Content-Disposition": f'attachment; filename="{model}-{version.version}-{suffix}"'}
    return StreamingResponse(itertools.chain([first], chunks), 200, headers, _BYTES)
