"""A real `treestill` process that is forked from one with its libraries loaded, which saves seven seconds a start."""

import multiprocessing
import multiprocessing.forkserver
import multiprocessing.util
import os
import sys
import tempfile
from unittest import mock

from tests.support.in_process import prepare_this_process
from treestill_service.__main__ import main


class Forked:
    """The part of `subprocess.Popen` that a deployment uses."""

    def __init__(self, arguments, environment, log_path):
        prepare_this_process()
        context = multiprocessing.get_context("forkserver")
        self._process = context.Process(target=_run, args=(arguments, environment, log_path))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        return self._process.exitcode


def _run(arguments, environment, log_path):
    with log_path.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv, tempfile.tempdir = ["treestill", *arguments], None
    sys.path.insert(0, environment["PYTHONPATH"])
    # Its own fork server is forked too, and so now, while there are no threads.
    with mock.patch.object(multiprocessing.util, "spawnv_passfds", _fork_and_run):
        multiprocessing.forkserver.ensure_running()
    main()


def _fork_and_run(_python, command, kept):
    if pid := os.fork():
        return pid
    try:
        for descriptor in set(range(3, 1024)) - set(kept):
            os.closerange(descriptor, descriptor + 1)
        exec(command[-1], {})
    finally:
        os._exit(0)
