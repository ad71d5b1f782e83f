"""The pages, one file per group."""

from treestill_service._web.pages import (
    assets,
    batches,
    diffs,
    drift,
    explaining,
    explanations,
    jobs,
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
    batches.router,
    jobs.router,
    explaining.router,
    explanations.router,
    what_if.router,
    diffs.router,
    drift.router,
    signing_in.router,
    assets.router,
]
