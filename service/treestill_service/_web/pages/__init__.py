"""The pages, one file per group."""

from treestill_service._web.pages import (
    assets,
    diffs,
    drift,
    explaining,
    explanations,
    models,
    reviewing,
    signing_in,
    uploading,
    what_if,
)

PAGE_ROUTERS = [
    models.router,
    reviewing.router,
    uploading.router,
    explaining.router,
    explanations.router,
    what_if.router,
    diffs.router,
    drift.router,
    signing_in.router,
    assets.router,
]
