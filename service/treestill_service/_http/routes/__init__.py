"""The routes, one file per group. They are matched in this order, so the busiest come first."""

from treestill_service._http.routes import distillations, explanations, exports, health, jobs, predictions, versions

ROUTERS = [
    explanations.router,
    predictions.router,
    versions.router,
    exports.router,
    distillations.router,
    jobs.router,
    health.router,
]
