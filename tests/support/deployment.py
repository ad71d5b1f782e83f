"""One database and what runs on it, for tests and benchmarks: real `treestill` processes, or servers in this one."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil

from tests.support.api import Api
from tests.support.forked import Forked
from tests.support.in_process import Host, run_command
from tests.support.postgres import free_port
from treestill_service._platform.database.connections import Database
from treestill_service._platform.settings import Settings

COMMAND = [sys.executable, "-m", "treestill_service"]
_NOT_INHERITED = ("TREESTILL_", "TESTS_")  # A real process takes none of the tests' short cuts.


def eventually(check, seconds=90):
    """Return `check()` once it is true."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"Still not true after {seconds} seconds."
        time.sleep(0.05)
    return result


def is_alive(process):
    """A process shows as a zombie once its first thread ends, but its parent is told only after the last."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


class Deployment:
    """One database, and the processes started on it. Keyword settings become TREESTILL_* variables.

    With `forks` they start quickly, but say nothing of imports, of a new interpreter's environment, or of memory.
    `command` may be that of another release.
    """

    def __init__(self, directory, database_url=None, *, forks=False, command=COMMAND):
        self._launch = Forked if forks else partial(spawn, command=command)
        self.directory = directory
        self.backend = "postgres" if database_url else "sqlite"
        self.settings = {"data_dir": directory / "data"} | ({"database_url": database_url} if database_url else {})
        self.settings["drift_seconds"] = 0  # Work that nobody asked for would add processes and entries to any test.
        self._processes = []
        (directory / "tmp").mkdir(parents=True, exist_ok=True)
        (directory / "hooks").mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("hold_models.py"), directory / "hooks" / "sitecustomize.py")

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        for process in self._processes:
            process.kill()

    def environment(self, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        ours = {f"TREESTILL_{name.upper()}": str(value) for name, value in (self.settings | settings).items()}
        folders = {"TMPDIR": str(self.directory / "tmp"), "PYTHONPATH": str(self.directory / "hooks")}
        return inherited | ours | folders | {"OMP_NUM_THREADS": "1"}

    def host(self, **settings):
        """Serve from this process, which is seconds quicker. Use `serve` only to test a process, or its log."""
        self._processes.append(Host(self._settings(**settings)))
        return self._processes[-1]

    def serve(self, *flags, wait=True, **settings):
        server = Server(flags, self.environment(port=free_port(), **settings), self._log_path(), self._launch)
        self._processes.append(server)
        return server.start(wait=wait)

    def worker(self, *flags, wait=True, **settings):
        worker = Process(["worker", *flags], self.environment(**settings), self._log_path(), self._launch)
        self._processes.append(worker)
        return worker.start(wait=wait)

    def run(self, *arguments, **settings):
        """Run a command that does not serve, in this process."""
        return run_command(arguments, self.environment(**settings))

    def run_process(self, *arguments, **settings):
        """Run a command to its end. All that it prints is in `stderr`."""
        process = Process(list(map(str, arguments)), self.environment(**settings), self._log_path(), self._launch)
        self._processes.append(process.start(wait=False))
        return subprocess.CompletedProcess(arguments, process.wait(), None, process.log())

    def database(self):
        """Connect directly, in a `with` block."""
        return contextlib.closing(Database(self._settings()))

    def query(self, statement):
        with self.database() as database, database.write() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    @contextlib.contextmanager
    def holding_models(self):
        """Keep each model's process from loading until the block ends, so that a job stays in mid-run."""
        hold = self.directory / "hooks" / "hold"
        hold.touch()
        try:
            yield
        finally:
            hold.unlink()

    def _settings(self, **settings):
        return Settings(**{"database_url": None} | self.settings | settings)

    def _log_path(self):
        return self.directory / f"process-{len(self._processes)}.log"


def spawn(arguments, environment, log_path, command=COMMAND):
    with log_path.open("ab") as log:
        return subprocess.Popen([*command, *arguments], env=environment, stdout=log, stderr=log)


class Process:
    """A long-running command, which can be killed and started again."""

    def __init__(self, command, environment, log_path, launch):
        self._launch = launch
        self._command, self._environment, self._log_path = command, environment, log_path

    @property
    def pid(self):
        return self._popen.pid

    def start(self, *, wait=True):
        self._starts = len(self.events("serving", "working")) + 1
        self._popen = self._launch(self._command, self._environment, self._log_path)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        def ready():
            assert self._popen.poll() is None, self.log()
            return len(self.events("serving", "working")) >= self._starts

        eventually(ready)
        return self

    def kill(self):
        self._popen.kill()
        self._popen.wait()

    def terminate(self):
        self._popen.terminate()

    def wait(self):
        """Return the exit status."""
        return self._popen.wait(120)

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def log(self):
        return self._log_path.read_text() if self._log_path.exists() else ""

    def events(self, *names):
        lines = (json.loads(line) for line in self.log().splitlines() if line.startswith("{") and line.endswith("}"))
        return [line for line in lines if line["event"] in names]


class Server(Process, Api):
    """`treestill serve`."""

    def __init__(self, flags, environment, log_path, launch):
        Process.__init__(self, ["serve", *flags], environment, log_path, launch)
        Api.__init__(self, int(environment["TREESTILL_PORT"]))
