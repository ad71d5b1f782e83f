"""Measures a version against its black box on new rows."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from treestill._assess import Evaluation
from treestill._base import Config
from treestill_service._actions.histograms import NoHistograms, row_counter
from treestill_service._actions.reopen import running_version
from treestill_service._actions.service import Service
from treestill_service._base.documents import StoredEvaluation
from treestill_service._jobs.children import Workshop
from treestill_service._store.evaluations import record_evaluation
from treestill_service._store.files import Upload
from treestill_service._store.idempotency import IdempotencyKey
from treestill_service._store.versions import Version


async def evaluate_version(
    service: Service,
    version: Version,
    data: Upload,
    reading: dict[str, Any],
    created_by: str | None,
    key: IdempotencyKey | None,
) -> StoredEvaluation:
    """The result is kept, and the rows are not."""
    result = await service.analyses.run(_measure, version, data.path, data.sha256, reading)
    return await asyncio.to_thread(record_evaluation, service.database, version, data.sha256, result, created_by, key)


def _measure(workshop: Workshop, version: Version, data: Path, data_sha256: str, reading: dict[str, Any]) -> Evaluation:
    """`reading` overrides the version's own settings for reading a table."""
    from treestill._assess import RowCounter, evaluate

    counter: RowCounter | str
    try:
        counter = row_counter(workshop, version)
    except NoHistograms as error:
        counter = error.detail
    own_table = data_sha256 == version.provenance["data_sha256"]
    with running_version(workshop, version, version.files) as running:
        overridden = replace(running, config=Config.parse(version.config | reading))
        return evaluate(overridden, data, workshop.settings.limits, own_table=own_table, counter=counter)
