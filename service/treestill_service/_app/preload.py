"""Imported once by the process that children are forked from, so that no job waits for its libraries."""

# ruff: noqa: F401
import numba

import treestill_service._actions.job_kinds
import treestill_service._cli  # A child imports its parent's main module again.
from treestill._assess import diff, evaluate
from treestill._entry import run_distillation

# The first compiled call in a process sets the compiler up, which takes most of a second.
numba.njit(lambda: None)()
