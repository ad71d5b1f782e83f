"""The real server and the real command, without the seconds that a new process takes. Jobs still run in children."""

import contextlib
import io
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import socket
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from unittest import mock

from tests.support.api import Api
from treestill_service.__main__ import main
from treestill_service._app.assembly import create_app
from treestill_service._app.lifetime import Runtime
from treestill_service._app.server import http_server
from treestill_service._platform.logs import configure_logs
from treestill_service._platform.scratch import place_sockets
from treestill_service._platform.settings import Settings


@cache
def prepare_this_process():
    configure_logs(Settings(log_level="warning"))
    place_sockets()
    multiprocessing.set_forkserver_preload(
        ["treestill_service._app.preload", "treestill_service._cli", "tests.support.loaded_kernels"]
    )
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2]), OMP_NUM_THREADS="1"):
        multiprocessing.forkserver.ensure_running()


class Host(Api):
    """A server on a thread of this process."""

    def __init__(self, settings):
        prepare_this_process()
        self._stack = contextlib.ExitStack()
        listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        super().__init__(listener.getsockname()[1])
        self.runtime = self._stack.enter_context(Runtime(settings.model_copy(update={"drain_seconds": 0})))
        self._server = http_server(self.runtime, create_app(self.runtime))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def kill(self):
        """Stop at once. Running jobs are handed back."""
        self.runtime.stopping.set()
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()
        self._stack.close()


def run_command(arguments, environment):
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    on_terminate = signal.getsignal(signal.SIGTERM)
    settings = {name: value for name, value in environment.items() if name.startswith("TREESTILL_")}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(sys, "argv", ["treestill", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as ending:
            status = ending.code
        finally:
            signal.signal(signal.SIGTERM, on_terminate)
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())
