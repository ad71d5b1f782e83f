"""Keeps the most recently used black boxes running, each in a process of its own."""

import asyncio
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

from treestill import _blackbox
from treestill._blackbox.signature import BlackBox
from treestill._errors import ModelError
from treestill._tables import Instances
from treestill_service import _metrics
from treestill_service._scratch import scratch_directory
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._settings import Settings
from treestill_service._storage.database import Database
from treestill_service._storage.files import fetch_file

_ROWS_PER_TIME_LIMIT = 1000


class BlackBoxes:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._live: OrderedDict[int, _LiveModel] = OrderedDict()

    async def predict(self, version: ServedVersion, instances: Instances) -> list[list[float]]:
        """Return the black box's outputs for each row. Raises `ModelError` if it fails or takes too long."""
        model = self._model_of(version)
        # Enough to load the model and then run it, but not to wait behind a line of queries that never end.
        seconds = (2 + len(instances.rows) // _ROWS_PER_TIME_LIMIT) * self._settings.model_seconds + 1
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(model.thread.submit(model.predict, instances))
        except TimeoutError:
            _metrics.BLACK_BOX_FAILURES.inc()
            raise ModelError(f"The model did not answer within {seconds:g} seconds.") from None
        except ModelError:
            _metrics.BLACK_BOX_FAILURES.inc()
            raise

    def close(self) -> None:
        while self._live:
            self._live.popitem()[1].abort()

    def _model_of(self, version: ServedVersion) -> "_LiveModel":
        key = version.stored.id
        if key not in self._live:
            if len(self._live) >= self._settings.live_models:
                self._live.popitem(last=False)[1].retire()
            self._live[key] = _LiveModel(self._settings, self._database, version)
            _metrics.LIVE_MODELS.set(len(self._live))
        self._live.move_to_end(key)
        return self._live[key]


class _LiveModel:
    """One black box and the thread that talks to it, so that a model which hangs holds up no other."""

    def __init__(self, settings: Settings, database: Database, version: ServedVersion) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="black-box")
        self._limits = settings.limits
        self._database = database
        self._version = version
        self._box: BlackBox | None = None

    def predict(self, instances: Instances) -> list[list[float]]:
        if self._box is None:
            self._box = self._open()
        outputs: list[list[float]] = self._box.predict(instances.columns).tolist()
        return outputs

    def retire(self) -> None:
        """Close once the waiting queries have been answered."""
        self.thread.submit(self._close)
        self.thread.shutdown(wait=False)

    def abort(self) -> None:
        """Close at once, which ends a running query."""
        self._close()
        self.thread.shutdown(cancel_futures=True)
        self._close()

    def _close(self) -> None:
        if self._box is not None:
            self._box.close()

    def _open(self) -> BlackBox:
        with scratch_directory() as directory:  # The black box holds the file open, so it needs no name.
            path = fetch_file(self._database, self._version.stored.model_sha256, directory / "model.onnx")
            return _blackbox.reopen(path, self._version.signature, self._limits)
