"""Imported once by the process that children are forked from, so that no job waits for its libraries."""

# ruff: noqa: F401
import numba

import treestill_service._app.lifetime
import treestill_service._platform.jobs.queue.postgres
from treestill._diff import diff
from treestill._drift import evaluate
from treestill._entry import run_distillation

# The first compiled call in a process sets the compiler up, which takes most of a second.
numba.njit(lambda: None)()
