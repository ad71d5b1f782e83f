"""Imported by the fork server of the servers in a test process, so that their many jobs do not each load kernels."""

from tests.support import versions

for model, config in map(versions.KINDS.get, ("regression", "binary")):
    versions.quickly(model, versions.table(300), **config)
