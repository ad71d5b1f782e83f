"""Puts the routes together."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException

from treestill_service._app.lifetime import Runtime
from treestill_service._explanations.routes.explaining import Express
from treestill_service._platform.access.guards import guards_of
from treestill_service._platform.access.origins import LocalOnly
from treestill_service._platform.http.errors import KSERVE, MEDIA_TYPE, ProblemDocument, answer_error
from treestill_service._platform.http.middleware import Observer
from treestill_service._platform.web.layout import error_page

# Each of these modules has a `router`. They are matched in this order, so the busiest come first.
_ROUTES = (
    "_explanations.routes.explaining",
    "_explanations.routes.kserve",
    "_versions.routes.predictions",
    "_explanations.routes.audit",
    "_versions.routes.versions",
    "_governance.routes.aliases",
    "_versions.routes.evaluations",
    "_drift.routes",
    "_governance.routes.gates",
    "_governance.routes.erasures",
    "_governance.routes.approvals",
    "_journal.routes",
    "_exports.routes",
    "_distillations.routes",
    "_batches.routes",
    "_platform.jobs.routes",
    "_explanations.routes.reason_codes",
    "_platform.access.routes",
    "_app.health",
)
_PAGES = (
    "_governance.pages",
    "_distillations.pages",
    "_batches.pages",
    "_app.job_pages",
    "_explanations.pages.explaining",
    "_explanations.pages.stored",
    "_explanations.pages.what_if",
    "_versions.pages",
    "_drift.pages",
    "_platform.access.pages",
    "_platform.web.assets",
)
_KEY_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": (
        "A key from `treestill keys create`, or a token from one of the server's OpenID Connect issuers. "
        "Only a server that has no issuer and has never had a key answers without one."
    ),
}


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        spec["components"]["schemas"][ProblemDocument.__name__] = ProblemDocument.model_json_schema()
        spec["components"]["securitySchemes"] = {"key": _KEY_SCHEME}
        for name, schema in spec["components"]["schemas"].items():
            if schema.get("title") == "Page":  # Client generators name a class by its title.
                schema["title"] = name.replace("_", "")
        for route in iter_route_contexts(self.routes):
            if getattr(route, "dependant", None) and route.include_in_schema and (guards := guards_of(route)):
                scopes = (guards[0].scope, *guards[0].alternatives)
                security = [*({"key": [scope]} for scope in scopes), {}]
                for method in route.methods or ():
                    spec["paths"][route.path_format][method.lower()]["security"] = security
        for operation in (operation for path in spec["paths"].values() for operation in path.values()):
            for response in operation["responses"].values() if KSERVE in operation else ():
                if MEDIA_TYPE in (content := response["content"]):
                    content["application/json"] = content[MEDIA_TYPE]
        return spec


def create_app(runtime: Runtime | None) -> FastAPI:
    """Without a runtime the app can only describe itself."""
    prefix = runtime.settings.root_path if runtime else ""
    app = _App(
        title="Treestill",
        summary="Distils a black-box ONNX model into a small tree, and serves its explanations and fidelity.",
        version=version("treestill"),
        servers=[{"url": prefix}] if prefix else None,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,  # `answer_error` does it.
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error},
        # Treestill sends no telemetry, whatever the environment asks of FastAPI.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service, app.state.error_page = runtime, error_page
    for module in (*_ROUTES, *_PAGES):
        app.include_router(import_module(f"treestill_service.{module}").router)
    if runtime is not None:
        app.add_middleware(Express)
        app.add_middleware(LocalOnly, keyring=runtime.keyring)
    # Added last, so that it wraps any other middleware and answers their errors too.
    app.add_middleware(Observer, prefix=prefix)
    return app
