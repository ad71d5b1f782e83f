"""Imported once by the process that children are forked from, so that no job waits for its libraries."""

import treestill_service._jobs.distillation  # noqa: F401
