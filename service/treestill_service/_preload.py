"""Imported once by the process that children are forked from, so that no job waits for its libraries."""

# ruff: noqa: F401
import numba

import treestill._distillation
import treestill._fidelity.diff
import treestill._fidelity.evaluation
import treestill_service._cli
import treestill_service._jobs.distillation

# The first compiled call in a process sets the compiler up, which takes most of a second.
numba.njit(lambda: None)()
