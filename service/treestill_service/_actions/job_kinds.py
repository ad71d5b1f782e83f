"""Every kind of job that a worker runs."""

from typing import Any

from treestill_service._actions.distil import DISTILLATION
from treestill_service._actions.run_batch import BATCH_KIND, SHARE_KIND
from treestill_service._jobs.kinds import JobKind

JOB_KINDS: list[JobKind[Any]] = [DISTILLATION, BATCH_KIND, SHARE_KIND]
