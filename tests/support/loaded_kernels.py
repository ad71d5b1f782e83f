"""Imported by a test process's fork server, so that its jobs and servers do not each load libraries and kernels."""

import tests.support.forked  # noqa: F401
import treestill_service._platform.jobs.queue.postgres  # noqa: F401
from tests.support import drafts, model_forks, versions

drafts.install()
model_forks.install()

for model, config in map(versions.KINDS.get, ("regression", "binary")):
    versions.quickly(model, versions.table(300), **config)
