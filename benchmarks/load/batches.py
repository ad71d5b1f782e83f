"""Batches on a durable Postgres: `python -m benchmarks.load.batches [--peer COMMAND] [PART ...]`.

The parts are rate, latency, disk and memory. The peer of `rate` is 1,000-row requests to this release, or to
the one whose `treestill` command is given. It prints the table in docs/batches.md.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import time

import httpx
import pandas as pd
import psutil

from benchmarks.load.__main__ import report, single_rows
from benchmarks.load.bench import set_up
from benchmarks.load.traffic import request, send
from tests.support.api import Api
from tests.support.deployment import eventually
from tests.support.postgres import free_port, new_database

ROUNDS, ROWS = 3, 30_000
FEW, MANY = 100_000, 1_000_000
# Long enough to meet the rare stalls, which a p99 is there to show.
LATENCY_SECONDS = 20
TABLES = ("explanations", "explanation_bodies", "explanation_labels", "journal", "journal_nodes")


def start_batch(bench, rows):
    table = pd.DataFrame(bench.rows).sample(rows, replace=True, random_state=0)
    content = table.assign(id=[f"{time.time_ns():x}-{row}" for row in range(rows)]).to_csv(index=False)
    form = {"files": {"data": content.encode()}, "data": {"options": json.dumps({"id_column": "id", "calls": 0})}}
    started = time.perf_counter()
    return bench.server.http.post("/v1/models/load/trees/1/batches", **form).headers["location"], started


def batch_rate(bench, rows=ROWS):
    """From the start of the upload until the last row is sealed into the journal."""
    job, started = start_batch(bench, rows)
    assert bench.server.get(job, wait=280)["batch"]["explained"] == rows
    bench.server.get("/v1/journal/checkpoint")
    return rows / (time.perf_counter() - started)


@contextlib.contextmanager
def peer_server(bench, command):
    with new_database(bench.deployment.settings["database_url"]) as url:
        server = Api(free_port())
        arguments = [command, "serve", "--port", str(server.port), "--database-url", url]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: is_ready(server))
                server.distil("load", *bench.files, config={"stability_runs": 0})
                yield server
            finally:
                process.terminate()


def is_ready(server):
    with contextlib.suppress(httpx.TransportError):
        return server.http.get("/readyz").is_success


def rate(bench, peer):
    with peer_server(bench, peer) if peer else contextlib.nullcontext(bench.server) as server:

        def requests_rate():
            bodies = (
                {"instances": bench.rows[:1000], "prediction_ids": [f"{time.time_ns():x}-{row}" for row in range(1000)]}
                for _ in range(ROWS // 1000)
            )
            path, options = "/v1/models/load/trees/1/explanations", {} if peer else {"calls": 0}
            requests = [request(path, bench.key, body | options) for body in bodies]
            return 1000 * send(server.port, requests, count=len(requests), connections=1).rate

        batch_rate(bench, 1000)
        rounds = [(batch_rate(bench), requests_rate()) for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    report("Rows a second: a batch / 1,000-row requests", ours / theirs, f"{ours:,.0f} and {theirs:,.0f}")


def latency(bench, _peer):
    def timed(phase, seconds=LATENCY_SECONDS):
        """Each phase has its own ids, as one that comes again is compared with its last row, which takes longer."""
        return send(bench.server.port, single_rows(bench, black_box=True, prefix=phase), seconds=seconds, connections=1)

    timed("warm-up", seconds=1)
    idle = timed("idle")
    job, _ = start_batch(bench, 3 * FEW)
    eventually(lambda: bench.server.get(job)["batch"]["explained"])
    busy = timed("busy")
    bench.server.post(f"{job}/cancel")  # This is refused if the job has ended, which would have spoilt the measurement.
    for share in (50, 95, 99):
        during, before = busy.milliseconds(share), idle.milliseconds(share)
        report(f"One request's p{share}: during a batch / idle", during / before, f"{during:.1f} and {before:.1f} ms")


def disk(bench, _peer):
    batch_rate(bench)
    [(count,)] = bench.deployment.query("SELECT count(*) FROM explanations")
    sizes = " + ".join(f"pg_total_relation_size('{table}')" for table in TABLES)
    [(whole, bodies)] = bench.deployment.query(f"SELECT {sizes}, avg(length(packed)) FROM explanation_bodies")
    sent = statistics.mean(
        len(json.dumps(one, separators=(",", ":"))) for one in bench.server.get("/v1/explanations")["items"]
    )
    figures = f"{whole / count:,.0f} bytes, {bodies:,.0f} of them its body; and {sent:,.0f}"
    report("An explanation on disk, with its indexes and journal / as sent", whole / count / sent, figures)


def memory(bench, _peer):
    """The most that the server and all its children held at once, through the upload, the job and the download."""
    server, peaks = psutil.Process(bench.server.pid), []

    def held():
        with contextlib.suppress(psutil.Error):
            return sum(process.memory_full_info().pss for process in (server, *server.children(recursive=True)))
        return 0

    for rows in (FEW, MANY):
        (job, _), peak = start_batch(bench, rows), 0
        while not (state := bench.server.get(job, wait=0.5))["finished_at"]:
            peak = max(peak, held())
        assert state["batch"]["explained"] == rows
        with bench.server.http.stream("GET", f"{job}/explanations") as download:
            peaks.append(max(peak, *(held() for _ in download.iter_bytes(2**22))) / 2**20)
    few, many = peaks
    report(f"Memory: {MANY:,} rows / {FEW:,}", many / few, f"{many:.0f} and {few:.0f} MB")


def main():
    parts = {part.__name__: part for part in (disk, rate, latency, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("parts", nargs="*", default=parts)
    arguments = parser.parse_args()
    chosen = [parts[name] for name in arguments.parts]
    print("| Ratio | Measured | From |\n|---|---|---|")
    with set_up() as bench:
        for part in chosen:
            part(bench, arguments.peer)


if __name__ == "__main__":
    main()
