"""Every kind of job that a worker runs."""

from typing import Any

from treestill_service._actions.distil import DISTILLATION
from treestill_service._jobs.kinds import JobKind

JOB_KINDS: list[JobKind[Any]] = [DISTILLATION]
