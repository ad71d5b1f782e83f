"""Imported by a test process's fork server, so that its jobs and servers do not each load libraries and kernels."""

import gc

import tests.support.forked  # noqa: F401
import treestill_service._platform.jobs.queue.postgres  # noqa: F401
from tests.support import drafts, model_forks, versions
from treestill_service._app.assembly import create_app

create_app(None)
drafts.install()
model_forks.install()

for model, config in map(versions.KINDS.get, ("regression", "binary")):
    versions.quickly(model, versions.table(300), **config)
gc.freeze()  # Or each fork's first collection would walk, and so copy, all of this.
