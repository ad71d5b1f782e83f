"""Forks each model's process from one that has its libraries loaded, which is most of what a start costs.

The process runs the real entry point under the real limits. It is not its owner's child, so a test of the process
itself uses a real server, or the fixture `unforked_models`.
"""

import contextlib
import multiprocessing.connection
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

VARIABLE = "TESTS_MODEL_FORKS"
_NUMBER_BYTES = 4


@contextlib.contextmanager
def forking_models():
    """Yield the value of `VARIABLE` under which a process that has called `install` has its models forked."""
    from treestill._blackbox.nursery import _SETTINGS

    with tempfile.TemporaryDirectory(dir="/tmp") as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{directory}/socket")
        listener.listen()
        command = [sys.executable, "-P", Path(__file__), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE, env=_SETTINGS):
            listener.close()
            yield address


def install():
    from treestill._blackbox import nursery

    def start(command, **options):
        return (_Fork if VARIABLE in os.environ else subprocess.Popen)(command, **options)

    nursery.subprocess = types.SimpleNamespace(Popen=start, DEVNULL=subprocess.DEVNULL)


class _Fork:
    """The part of `subprocess.Popen` that a model's owner uses."""

    def __init__(self, command, pass_fds, **_options):
        self.returncode, self._lock = None, threading.Lock()
        self._keeper = socket.socket(socket.AF_UNIX)
        self._keeper.connect(os.environ[VARIABLE])
        socket.send_fds(self._keeper, [f"{command[command.index('-m') + 1]} {command[-1]}".encode()], pass_fds)
        self.pid = self._receive()

    def poll(self):
        with self._lock:
            if self.returncode is None and multiprocessing.connection.wait([self._keeper], 0):
                self._end()
        return self.returncode

    def wait(self):
        with self._lock:
            if self.returncode is None:
                self._end()
        return self.returncode

    def kill(self):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _end(self):
        self.returncode = self._receive()
        self._keeper.close()

    def _receive(self):
        return int.from_bytes(self._keeper.recv(_NUMBER_BYTES), signed=True)


def _serve(listener):
    """Fork a keeper for each request, until standard input closes."""
    import importlib.util

    sys.modules["onnx"] = importlib.util.module_from_spec(importlib.util.find_spec("onnx"))
    import treestill._blackbox.child.serving  # noqa: F401

    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as owner:
            if not os.fork():
                try:
                    _keep(owner)
                finally:
                    os._exit(0)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _keep(owner):
    """Start a model's process, and tell its owner its id and then its exit status."""
    message, descriptors, *_ = socket.recv_fds(owner, 1024, 3)
    module, memory_bytes = message.decode().split()
    if not (pid := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.argv = [module, *map(str, descriptors), memory_bytes]
        try:
            runpy.run_module(module, run_name="__main__")
            os._exit(0)
        finally:
            os._exit(1)
    for descriptor in descriptors:
        os.close(descriptor)
    owner.send(pid.to_bytes(_NUMBER_BYTES, signed=True))
    owner.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(_NUMBER_BYTES, signed=True))


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
