"""Puts the routes together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from treestill_service._http.errors import ProblemDocument, answer_error
from treestill_service._http.middleware import Observer
from treestill_service._http.routes import ROUTERS
from treestill_service._runtime import Runtime


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        spec["components"]["schemas"][ProblemDocument.__name__] = ProblemDocument.model_json_schema()
        return spec


def create_app(runtime: Runtime | None) -> FastAPI:
    """Without a runtime the app can only describe itself."""
    app = _App(
        title="Treestill",
        summary="Distils a black-box ONNX model into a small tree, and serves its explanations and fidelity.",
        version=version("treestill"),
        docs_url=None,
        redoc_url=None,
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error},
        # Treestill makes no outbound call, whatever the environment asks of FastAPI.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.runtime = runtime
    for router in ROUTERS:
        app.include_router(router)
    # Added last, so that it wraps any other middleware and answers their errors too.
    app.add_middleware(Observer)
    return app
