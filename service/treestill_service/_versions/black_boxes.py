"""Keeps the most recently used black boxes running, each in a process of its own, and never more than the limit."""

import contextlib
import sys
import threading
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np

from treestill._attribute import Ask
from treestill._base import Columns, Floats, LimitError, ModelError, take
from treestill._blackbox import BlackBox, Nursery
from treestill_service._platform import metrics
from treestill_service._platform.callers import stop_if_abandoned
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.database.files import fetch_file
from treestill_service._platform.problems import problem_of
from treestill_service._platform.scratch import scratch_directory
from treestill_service._platform.settings import Settings
from treestill_service._versions.catalogue import ServedVersion
from treestill_service._versions.queries.versions import withdrawn_among

_ROWS_PER_TURN = 2048
_WATCH_SECONDS = 1


class BlackBoxes:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._live: OrderedDict[int, _LiveModel] = OrderedDict()
        self._changed = threading.Condition()
        self._nursery: Nursery | None = None

    @contextlib.contextmanager
    def asking(self, version: ServedVersion) -> Iterator[Ask]:
        """Lend the means to ask a black box many times. Other requests get their turns in between."""
        key = version.stored.id
        with self._changed:
            if not self._changed.wait_for(lambda: self._has_room(key), 2 * self._settings.limits.model_seconds):
                raise ModelError("Every place for a running model stayed busy.", "model_timeout")
            model = self._live.get(key) or _LiveModel(self._settings, self._database, version, self._nursery)
            self._live[key] = model
            self._live.move_to_end(key)
            model.users += 1
            metrics.LIVE_MODELS.set(len(self._live))
        try:
            yield model.ask
        finally:
            with self._changed:
                model.users -= 1
                self._changed.notify_all()

    def retire_withdrawn(self, stopping: threading.Event) -> None:
        """A version may be withdrawn through any server, so each asks the database."""
        while not stopping.wait(_WATCH_SECONDS):
            with self._changed:
                live = set(self._live)
            with contextlib.suppress(DatabaseError):
                for key in withdrawn_among(self._database, live) if live else ():
                    with self._changed:
                        if key in self._live and not self._live[key].users:
                            self._live.pop(key).close()
                        metrics.LIVE_MODELS.set(len(self._live))

    def close(self) -> None:
        """End any running query too."""
        with self._changed:
            while self._live:
                self._live.popitem()[1].close()
            if self._nursery:
                self._nursery.close()

    def _has_room(self, key: int) -> bool:
        if key in self._live or len(self._live) < self._settings.live_models:
            return True
        if (idle := next((other for other, model in self._live.items() if not model.users), None)) is not None:
            self._live.pop(idle).close()
            if (
                sys.platform == "linux"
            ):  # Models now take turns. Elsewhere the system's libraries may not survive a fork.
                self._nursery = self._nursery or Nursery()
        return idle is not None


class _LiveModel:
    def __init__(self, settings: Settings, database: Database, version: ServedVersion, nursery: Nursery | None) -> None:
        self.users, self._nursery = 0, nursery
        self._limits, self._database, self._version = settings.limits, database, version
        self._box: BlackBox | None = None
        self._opening = threading.Lock()

    def ask(self, columns: Columns) -> Floats:
        stop_if_abandoned()
        rows = len(next(iter(columns.values())))
        try:
            box = self._box or self._open()
            if rows <= _ROWS_PER_TURN:
                return box.predict(columns)
            turns = (slice(start, start + _ROWS_PER_TURN) for start in range(0, rows, _ROWS_PER_TURN))
            return np.concatenate([box.predict(take(columns, turn)) for turn in turns])
        except (ModelError, LimitError) as error:  # A limit may have been lowered since the version was made.
            metrics.BLACK_BOX_FAILURES.inc()
            raise ModelError(str(problem_of(error)), error.code) from None

    def close(self) -> None:
        if self._box is not None:
            self._box.close()

    def _open(self) -> BlackBox:
        from treestill._blackbox import reopen  # Its readers are slow to import.

        try:
            with self._opening, scratch_directory() as directory:  # The black box holds the file open, nameless.
                if self._box is None:
                    path = fetch_file(self._database, self._version.stored.model_sha256, directory / "model.onnx")
                    self._box = reopen(path, self._version.signature, self._limits, self._nursery)
                return self._box
        except OSError as error:
            cause = f"The server could not put the model in its temporary directory: {error.strerror}."
            raise ModelError(cause, problem_of(error).code) from None
