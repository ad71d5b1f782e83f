"""Starts, asks and ends the child process that holds a model."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from treestill._base.errors import LimitError, ModelError
from treestill._base.limits import Limits, size_in_words
from treestill._blackbox import wire
from treestill._blackbox.description import Description
from treestill._blackbox.nursery import START_SECONDS, Forked, Nursery, spawn

ModelSource = str | os.PathLike[str] | bytes


class _Child:
    """One life of the child process."""

    def __init__(self, model: IO[bytes], memory_bytes: int, nursery: Nursery | None) -> None:
        self.channel, theirs = socket.socketpair()
        self.lifeline, their_lifeline = socket.socketpair()
        self.plan: wire.Message | None = None
        descriptors = [theirs.fileno(), their_lifeline.fileno(), model.fileno()]
        with theirs, their_lifeline:
            started = (nursery.fork if nursery else spawn)(descriptors, int(memory_bytes))
        self.process = started or Forked(self.lifeline)
        self.end = weakref.finalize(self, _end, self.process, self.channel, self.lifeline)


def _end(process: subprocess.Popen[bytes] | Forked, *sockets: socket.socket) -> None:
    process.kill()
    process.wait()
    for opened in sockets:
        opened.close()


class ModelProcess:
    """A model in a child process, which starts when first needed and again after a failure."""

    def __init__(self, model: ModelSource, limits: Limits, nursery: Nursery | None = None) -> None:
        self._file = _open_model(model, limits)
        self._close_file = weakref.finalize(self, self._file.close)
        self.limits, self._nursery = limits, nursery
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._closed = False
        self._description: Description
        _INSTANCES.add(self)

    def describe(self) -> Description:
        with self._lock:
            self._running_child()
            return self._description

    def read_heads(self, outputs: Sequence[str]) -> tuple[wire.Message, list[NDArray[Any]]]:
        with self._lock:
            return self._exchange(self._running_child(), self.limits.model_seconds, {"heads_of": outputs})

    def run(self, plan: wire.Message, arrays: Sequence[NDArray[Any]]) -> dict[str, NDArray[Any]]:
        # Behind a model that hangs, each waiting query would otherwise add its own full time limit.
        if not self._lock.acquire(timeout=self.limits.model_seconds + START_SECONDS):
            raise ModelError("The model is still busy with earlier queries. Try again later.", "model_timeout")
        try:
            child = self._running_child()
            request = {} if child.plan is plan else {"plan": plan}
            child.plan = None  # After an error, the child may not have taken it in.
            reply, outputs = self._exchange(child, self.limits.model_seconds, request, arrays)
            child.plan = plan
            return dict(zip(reply["names"], outputs, strict=True))
        finally:
            self._lock.release()

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            child.process.kill()  # Wakes a thread that waits for its answer and holds the lock.
        with self._lock:
            self._end_child()
            self._close_file()

    def _running_child(self) -> _Child:
        if self._child and self._child.process.poll() is None and not self._closed:
            return self._child
        self._end_child()
        self._refuse_if_closed()
        try:
            child = self._child = _Child(self._file, self.limits.model_memory_bytes, self._nursery)
        except OSError as error:
            raise ModelError(f"No process could be started for the model: {error.strerror}.", "model_crashed") from None
        try:
            self._refuse_if_closed()
            self._exchange(child, START_SECONDS)
            self._description = self._exchange(child, self.limits.model_seconds)[0]["description"]
        except BaseException:
            self._end_child()
            raise
        return child

    def _exchange(
        self, child: _Child, seconds: float, request: wire.Message | None = None, arrays: Sequence[NDArray[Any]] = ()
    ) -> tuple[wire.Message, list[NDArray[Any]]]:
        try:
            if child.channel.gettimeout() != seconds:
                child.channel.settimeout(seconds)
            if request is not None:
                wire.send(child.channel, request, arrays)
            reply, outputs = wire.receive(child.channel, self.limits.model_memory_bytes)
        except BaseException as error:
            self._end_child()  # Its late answer must not be taken for that of the next query.
            self._refuse_if_closed()
            if isinstance(error, TimeoutError):
                raise self._timed_out("load" if request is None else "answer", seconds) from None
            if isinstance(error, EOFError | OSError | ValueError):
                raise self._crashed(child.process.returncode) from None
            raise
        if "error" in reply:
            raise ModelError(reply["error"], reply["code"], **reply.get("fields", {}))
        return reply, outputs

    def _timed_out(self, action: str, seconds: float) -> ModelError:
        return ModelError(
            f"The model did not {action} within its time limit of {seconds:g} seconds, and was stopped. "
            "Look for an endless loop in it",
            "model_timeout",
            limit="model_seconds",
        )

    def _crashed(self, status: int) -> ModelError:
        cause = (status < 0 and signal.strsignal(-status)) or (
            f"exit status {status}" if status else "its process ended"
        )
        return ModelError(
            f"The model crashed the runtime ({cause}). Check that onnxruntime can run it, and that it needs less "
            f"than {size_in_words(self.limits.model_memory_bytes)} of memory",
            "model_crashed",
            limit="model_memory_bytes",
        )

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise ModelError("The model has been closed.", "model_failed")

    def _end_child(self) -> None:
        if child := self._child:
            self._child = None
            child.end()

    def disown_child(self) -> None:
        """In a forked copy of the parent, which must not talk to the child, end it or keep it alive."""
        self._lock = threading.Lock()
        if child := self._child:
            self._child = None
            child.end.detach()
            child.process.returncode = 0
            child.channel.close()
            child.lifeline.close()


def _disown_children() -> None:
    for instance in _INSTANCES:
        instance.disown_child()


_INSTANCES: weakref.WeakSet[ModelProcess] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_children)


def _open_model(model: ModelSource, limits: Limits) -> IO[bytes]:
    """Hold the model open, so that a restarted child gets the same one even if the path is gone."""
    try:
        size = len(model) if isinstance(model, bytes) else Path(model).stat().st_size
        if size > limits.model_bytes:
            raise LimitError(
                f"The model is {size_in_words(size)}, and the limit is {size_in_words(limits.model_bytes)}. "
                "Export a smaller one",
                limit="model_bytes",
            )
        if not isinstance(model, bytes):
            return Path(model).open("rb")
    except (OSError, ValueError) as error:
        raise ModelError(f"The model {model!s:.200} cannot be opened: {getattr(error, 'strerror', error)}.") from None
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(model)
    file.flush()
    return file
