"""Keeps the most recently used black boxes running, each in a process of its own."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np

from treestill._base import Columns, Floats, LimitError, ModelError, take
from treestill._blackbox import BlackBox
from treestill_service._platform import metrics
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.database.files import fetch_file
from treestill_service._platform.problems import problem_of
from treestill_service._platform.scratch import scratch_directory
from treestill_service._platform.settings import Settings, naming_variables
from treestill_service._versions.catalogue import ServedVersion
from treestill_service._versions.queries.versions import withdrawn_among

_ROWS_PER_TIME_LIMIT = 1000
_ROWS_PER_TURN = 2048
_WATCH_SECONDS = 1


class BlackBoxes:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._live: OrderedDict[int, _LiveModel] = OrderedDict()
        self._watcher: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def asking(self, version: ServedVersion) -> Iterator[Callable[[Columns], Floats]]:
        """Lend another thread the means to ask a black box many times. Other requests get their turns in between."""
        model = self._model_of(version)
        with model.in_use():
            yield model.ask

    def close(self) -> None:
        while self._live:
            self._live.popitem()[1].abort()

    def _model_of(self, version: ServedVersion) -> "_LiveModel":
        key = version.stored.id
        if key not in self._live:
            if len(self._live) >= self._settings.live_models:
                self._live.popitem(last=False)[1].retire()
            self._live[key] = _LiveModel(self._settings, self._database, version)
            metrics.LIVE_MODELS.set(len(self._live))
        self._live.move_to_end(key)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._retire_withdrawn())
        return self._live[key]

    async def _retire_withdrawn(self) -> None:
        """A version may be withdrawn through any server, so each asks the database."""
        while self._live:
            await asyncio.sleep(_WATCH_SECONDS)
            with contextlib.suppress(DatabaseError):
                for key in (
                    await asyncio.to_thread(withdrawn_among, self._database, set(self._live)) & self._live.keys()
                ):
                    self._live.pop(key).retire()
                metrics.LIVE_MODELS.set(len(self._live))


class _LiveModel:
    """One black box and the thread that talks to it, so that a model which hangs holds up no other."""

    def __init__(self, settings: Settings, database: Database, version: ServedVersion) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="black-box")
        self._limits = settings.limits
        self._database = database
        self._version = version
        self._box: BlackBox | None = None
        self._queries = 0
        self._is_retired = False

    def ask(self, columns: Columns) -> Floats:
        """Call this from another thread, while the model is `in_use`."""
        rows, answers = len(next(iter(columns.values()))), []
        for start in range(0, rows, _ROWS_PER_TURN):
            seconds = self._patience(min(rows, _ROWS_PER_TURN))
            try:
                turn = self._thread.submit(self._predict, take(columns, slice(start, start + _ROWS_PER_TURN)))
                answers.append(turn.result(seconds))
            except (TimeoutError, CancelledError, RuntimeError, ModelError) as error:
                metrics.BLACK_BOX_FAILURES.inc()
                if isinstance(error, ModelError):
                    raise
                raise ModelError("The model did not answer in time.", "model_timeout") from None
        return np.concatenate(answers)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._queries += 1
        try:
            yield
        finally:
            self._queries -= 1
            self._close_if_done()

    def retire(self) -> None:
        """Close once the waiting queries have been answered."""
        self._is_retired = True
        self._close_if_done()

    def abort(self) -> None:
        """Close at once, which ends a running query."""
        self._close()
        self._thread.shutdown(cancel_futures=True)
        self._close()

    def _patience(self, rows: int) -> float:
        """Enough to load the model and then run it, but not to wait behind a line of queries that never end."""
        return (2 + rows // _ROWS_PER_TIME_LIMIT) * self._limits.model_seconds + 1

    def _predict(self, columns: Columns) -> Floats:
        try:
            if self._box is None:
                self._box = self._open()
            return self._box.predict(columns)
        except (ModelError, LimitError) as error:  # A limit may have been lowered since the version was made.
            raise ModelError(naming_variables(str(error)), error.code) from None

    def _close_if_done(self) -> None:
        if self._is_retired and not self._queries:
            self._thread.submit(self._close)
            self._thread.shutdown(wait=False)

    def _close(self) -> None:
        if self._box is not None:
            self._box.close()

    def _open(self) -> BlackBox:
        from treestill._blackbox import reopen  # Its readers are slow to import.

        try:
            with scratch_directory() as directory:  # The black box holds the file open, so it needs no name.
                path = fetch_file(self._database, self._version.stored.model_sha256, directory / "model.onnx")
                return reopen(path, self._version.signature, self._limits)
        except OSError as error:
            cause = f"The server could not put the model in its temporary directory: {error.strerror}."
            raise ModelError(cause, problem_of(error).code) from None
