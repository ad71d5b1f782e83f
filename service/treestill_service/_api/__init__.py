"""The routes, one file per group. They are matched in this order, so the busiest come first."""

from treestill_service._api import (
    aliases,
    audit,
    comparisons,
    distillations,
    downloads,
    erasures,
    evaluations,
    explanations,
    exports,
    health,
    jobs,
    lookups,
    predictions,
    versions,
)

ROUTERS = [
    explanations.router,
    predictions.router,
    lookups.router,
    audit.router,
    versions.router,
    aliases.router,
    evaluations.router,
    comparisons.router,
    downloads.router,
    erasures.router,
    exports.router,
    distillations.router,
    jobs.router,
    health.router,
]
