"""The pages, one file per group."""

from treestill_service._web.pages import (
    assets,
    controls,
    diffs,
    drift,
    explaining,
    explanations,
    models,
    signing_in,
    uploading,
    what_if,
)

PAGE_ROUTERS = [
    models.router,
    controls.router,
    uploading.router,
    explaining.router,
    explanations.router,
    what_if.router,
    diffs.router,
    drift.router,
    signing_in.router,
    assets.router,
]
