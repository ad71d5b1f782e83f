"""Lets the jobs of `Deployment.host` distil the same inputs only once in a test run, whichever worker they are in.

The rest of a job is as ever: its process, its gate, publishing and promotion. A real server always distils.
"""

import dataclasses
import hashlib
import os
import pickle
from pathlib import Path

from treestill_service._distillations import job

VARIABLE = "TESTS_DRAFTS"


def install():
    distil = job._distil

    def distil_once(workshop, run, request, earlier):
        if VARIABLE not in os.environ or request.shape_from is not None:
            return distil(workshop, run, request, earlier)
        inputs = (sorted(run.files.items()), request.config, earlier, workshop.settings.limits)
        path = Path(os.environ[VARIABLE], hashlib.sha256(repr(inputs).encode()).hexdigest())
        if not path.exists():
            unfinished = path.with_suffix(f".{os.getpid()}")
            unfinished.write_bytes(pickle.dumps(distil(workshop, run, request, earlier)))
            unfinished.rename(path)
        draft = pickle.loads(path.read_bytes())
        return dataclasses.replace(draft, provenance=draft.provenance | {"file_names": request.file_names})

    job._distil = distil_once
