"""Real `treestill` processes on one database, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import httpx
import psutil

from tests.support import samples
from tests.support.postgres import free_port
from treestill_service._base.settings import Settings
from treestill_service._store.database import Database

COMMAND = [sys.executable, "-m", "treestill_service"]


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
    """One database, and the processes started on it. Keyword settings become TREESTILL_* variables."""

    def __init__(self, directory, database_url=None):
        self.directory = directory
        self.backend = "postgres" if database_url else "sqlite"
        self.settings = {"database_url": database_url} if database_url else {"data_dir": directory / "data"}
        self._processes = []
        (directory / "tmp").mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        for process in self._processes:
            process.kill()

    def environment(self, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TREESTILL_")}
        ours = {f"TREESTILL_{name.upper()}": str(value) for name, value in (self.settings | settings).items()}
        return inherited | ours | {"TMPDIR": str(self.directory / "tmp"), "OMP_NUM_THREADS": "1"}

    def serve(self, *flags, wait=True, **settings):
        server = Server(flags, self.environment(port=free_port(), **settings), self._log_path())
        self._processes.append(server)
        return server.start(wait=wait)

    def worker(self, *flags, wait=True, **settings):
        worker = Process(["worker", *flags], self.environment(**settings), self._log_path())
        self._processes.append(worker)
        return worker.start(wait=wait)

    def run(self, *arguments, **settings):
        """Run a command to its end."""
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.run(command, env=self.environment(**settings), capture_output=True, text=True, timeout=300)

    def database(self):
        """Connect directly, in a `with` block."""
        return contextlib.closing(Database(Settings(**{"database_url": None} | self.settings)))

    def query(self, statement):
        with self.database() as database, database.write() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def _log_path(self):
        return self.directory / f"process-{len(self._processes)}.log"


class Process:
    """A long-running command, which can be killed and started again."""

    def __init__(self, command, environment, log_path):
        self._command, self._environment, self._log_path = command, environment, log_path

    @property
    def pid(self):
        return self._popen.pid

    def start(self, *, wait=True):
        self._starts = len(self.events("serving", "working")) + 1
        with self._log_path.open("ab") as log:
            self._popen = subprocess.Popen([*COMMAND, *self._command], env=self._environment, stdout=log, stderr=log)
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
        self._popen.send_signal(signal.SIGTERM)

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


class Server(Process):
    """`treestill serve`, with a client for it in `http`."""

    def __init__(self, flags, environment, log_path):
        super().__init__(["serve", *flags], environment, log_path)
        self.port = int(environment["TREESTILL_PORT"])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def submit(self, name, model=None, data=None, *, config=samples.QUICK, evaluation=None, **fields):
        """POST a distillation and return the response. Files are bytes; they default to the sample loan model's."""
        files = {"model": model or samples.loan_model(), "data": data or samples.loan_csv(), "evaluation": evaluation}
        fields = {name: value for name, value in (fields | {"config": config}).items() if value is not None}
        return self.http.post(
            f"/v1/models/{name}/distillations",
            files={role: (role, content) for role, content in files.items() if content is not None},
            data={name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()},
        )

    def finish(self, submission):
        """Wait for the job of a `submit` response, and return it however it ended."""
        assert submission.status_code == 202, submission.text
        job = self.get(f"/v1/jobs/{submission.json()['id']}", wait=280)
        assert job["status"] not in ("queued", "running"), self.log()
        return job

    def distil(self, name, *files, **fields):
        """Submit, wait, and return the job, which must have succeeded."""
        job = self.finish(self.submit(name, *files, **fields))
        assert job["status"] == "succeeded", (job, self.log()[-3000:])
        return job

    def explain(self, name, instances, ref="latest", **options):
        return self.post(f"/v1/models/{name}/trees/{ref}/explanations", instances=instances, **options)["explanations"]

    def get(self, path, /, **parameters):
        return _successful(self.http.get(path, params=parameters or None))

    def post(self, path, /, **body):
        return _successful(self.http.post(path, json=body or None))


def problem(response, status, code):
    """Check that a response is this problem document, and return its detail."""
    assert (response.status_code, response.json().get("code")) == (status, code), response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def _successful(response):
    assert response.is_success, response.text
    return response.json()
