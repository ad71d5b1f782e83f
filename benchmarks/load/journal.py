"""What the journal's parts of the benchmark need: a server without one, and a large database to audit."""

import contextlib
import subprocess
import sys
import time

import psutil

from tests.support.deployment import COMMAND, Server
from tests.support.postgres import free_port
from treestill._explain import Heading, Recorder
from treestill_service._explanations.queries.storing import Request, records_of, store_requests
from treestill_service._platform.database.bodies import packed
from treestill_service._platform.ids import new_ids, now, timestamp

_ROWS = 5000
_BODY = b'{"black_box":{"label":1}}'


@contextlib.contextmanager
def server_without_journal(deployment):
    def launch(arguments, environment, log_path):
        command = [sys.executable, "-m", "benchmarks.load.unjournalled", *arguments]
        with log_path.open("ab") as log:
            return subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    server = Server([], deployment.environment(port=free_port()), deployment.directory / "peer.log", launch)
    try:
        yield server.start()
    finally:
        server.kill()


def add_records(bench, count):
    """They have short bodies: through the API they would take gigabytes."""
    bench.server.explain("load", bench.rows[:1])
    recorder = Recorder(bytes(bench.deployment.query("SELECT context FROM wordings")[0][0]))
    with bench.deployment.database() as database:
        for start in range(0, count, _ROWS):
            moment, size = now(), min(_ROWS, count - start)
            headings = [Heading(own, own, timestamp(moment), "load", {}, ()) for own in new_ids(moment, size)]
            records = records_of("load", 1, headings, [1] * size, [_BODY] * size, [packed(_BODY)] * size)
            store_requests(database, recorder, [Request(records)])
    bench.server.get("/v1/journal/checkpoint")


def run_audit(bench):
    """Return its peak resident set in MB, and its seconds."""
    key = bench.deployment.directory / "public.pem"
    key.write_text(bench.server.http.get("/v1/journal/key").text)
    command, started, peak = [*COMMAND, "audit", "--public-key", key], time.monotonic(), 0
    with psutil.Popen(command, env=bench.deployment.environment(), stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert process.returncode == 0, process.stdout.read()
    return peak / 2**20, time.monotonic() - started
