"""Rows through the service, beside another release: `python -m benchmarks.load.batches --peer COMMAND [PART ...]`.

The parts are rate, singles, disk, request_memory, latency and memory. Each server has a durable Postgres of its own.
Without `--peer`, the peer is this release. It prints the table in docs/batches.md.
"""

import argparse
import contextlib
import itertools
import json
import shlex
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.load.__main__ import report, single_rows
from benchmarks.load.bench import set_up
from benchmarks.load.traffic import send
from tests.support.deployment import COMMAND, eventually
from treestill_service.client import Client

ROUNDS, ROWS, SINGLES, LARGE_REQUEST = 3, 30_000, 300, 10_000
FEW, MANY = 100_000, 1_000_000
# Long enough to meet the rare stalls, which a p99 is there to show.
LATENCY_SECONDS = 20


def start_batch(bench, rows, **options):
    table = pd.DataFrame(bench.rows).sample(rows, replace=True, random_state=0)
    content = table.assign(id=[f"{time.time_ns():x}-{row}" for row in range(rows)]).to_csv(index=False)
    form = {"files": {"data": content.encode()}, "data": {"options": json.dumps({"id_column": "id", **options})}}
    started = time.perf_counter()
    return bench.server.http.post("/v1/models/load/trees/1/batches", **form).headers["location"], started


def batch_rate(bench, rows, **options):
    """From the start of the upload until the CSV has come."""
    job, started = start_batch(bench, rows, **options)
    assert bench.server.get(job, wait=280)["batch"]["explained"] == rows
    assert bench.server.http.get(f"{job}/explanations", params={"format": "csv"}).text.count("\n") > rows
    seconds = time.perf_counter() - started
    # So that no sealing, and no count for drift, falls in the other's round.
    bench.server.get("/v1/journal/checkpoint")
    eventually(lambda: not bench.server.get("/v1/models/load/trees/1/drift")["pending"], 300)
    return rows / seconds


def single_rate(bench, threads=1, **options):
    def ask(row):
        client.explain("load", [row], "live", prediction_ids=[uuid.uuid4().hex], **options)

    with Client(bench.server.url, api_key=bench.key) as client, ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        return len([*pool.map(ask, bench.rows[:SINGLES])]) / (time.perf_counter() - started)


def compare(what, measure, *benches):
    """Rounds alternate between the two, so that a slow moment of the machine falls on both."""
    rounds = [[*map(measure, benches)] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    report(f"{what} / the peer's", ours / theirs, f"{ours:,.0f} and {theirs:,.0f} a second")


def rate(*benches):
    for bench in benches:
        batch_rate(bench, ROWS // 100)
    compare(f"A batch of {ROWS:,} rows, with the defaults", partial(batch_rate, rows=ROWS), *benches)
    compare(f"A batch of {ROWS // 10:,} rows, likewise", partial(batch_rate, rows=ROWS // 10), *benches)
    compare(f"A batch of {ROWS:,} rows, with `calls: 0`", partial(batch_rate, rows=ROWS, calls=0), *benches)


def singles(*benches):
    compare("The Python client's single requests, one at a time", single_rate, *benches)
    compare("The same, from 8 threads", partial(single_rate, threads=8), *benches)


def disk(*benches):
    """Every table counts, with its indexes, but those of a batch's own files."""
    tables = "pg_stat_user_tables WHERE relname NOT IN ('file_chunks', 'batch_parts')"

    def growth(bench):
        [(before,)] = bench.deployment.query(sizes := f"SELECT sum(pg_total_relation_size(relid)) FROM {tables}")
        batch_rate(bench, ROWS, calls=0)
        return float(bench.deployment.query(sizes)[0][0] - before) / ROWS

    ours, theirs = map(growth, benches)
    report("An explanation on disk / the peer's", ours / theirs, f"{ours:,.0f} and {theirs:,.0f} bytes")


def request_memory(*benches):
    def growth(bench):
        bench.server.explain("load", bench.rows[:100], calls=0)
        process, rows = psutil.Process(bench.server.pid), itertools.islice(itertools.cycle(bench.rows), LARGE_REQUEST)
        peak = before = process.memory_info().rss
        with ThreadPoolExecutor(1) as thread:
            body = {"instances": [*rows], "calls": 0}
            asking = thread.submit(bench.server.http.post, "/v1/models/load/trees/1/explanations", json=body)
            while not asking.done():
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.005)
        asking.result().raise_for_status()
        return 1 + (peak - before) / 2**20

    ours, theirs = map(growth, benches)
    what = f"Memory added by a request of {LARGE_REQUEST:,} rows / the peer's"
    report(what, ours / theirs, f"{ours:.0f} and {theirs:.0f} MB")


def latency(bench, _peer):
    def timed(phase, seconds):
        """Each phase has its own ids, as one that comes again is compared with its last row, which takes longer."""
        return send(bench.server.port, single_rows(bench, black_box=True, prefix=phase), seconds=seconds, connections=1)

    timed("warm-up", LATENCY_SECONDS / 20)
    idle = timed("idle", LATENCY_SECONDS)
    job, _ = start_batch(bench, 4 * FEW, calls=0)
    eventually(lambda: bench.server.get(job)["batch"]["explained"])
    busy = timed("busy", LATENCY_SECONDS)
    bench.server.post(f"{job}/cancel")  # This is refused if the job has ended, which would have spoilt the measurement.
    for share in (50, 99):
        during, before = busy.milliseconds(share), idle.milliseconds(share)
        report(f"One request's p{share}: during a batch / idle", during / before, f"{during:.1f} and {before:.1f} ms")


def memory(bench, _peer):
    """The most that the server and all its children held at once, through the upload, the job and the download."""
    server, peaks = psutil.Process(bench.server.pid), []

    def held():
        with contextlib.suppress(psutil.Error):
            return sum(process.memory_full_info().pss for process in (server, *server.children(recursive=True)))
        return 0

    for rows in (FEW, MANY):
        (job, _), peak = start_batch(bench, rows, calls=0), 0
        while not (state := bench.server.get(job, wait=0.5))["finished_at"]:
            peak = max(peak, held())
        assert state["batch"]["explained"] == rows
        with bench.server.http.stream("GET", f"{job}/explanations") as download:
            peaks.append(max(peak, *(held() for _ in download.iter_bytes(2**22))) / 2**20)
    few, many = peaks
    report(f"A batch's memory: {MANY:,} rows / {FEW:,}", many / few, f"{many:.0f} and {few:.0f} MB")


def main():
    parts = {part.__name__: part for part in (request_memory, disk, rate, singles, memory, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=shlex.split, default=COMMAND)
    parser.add_argument("--model", type=Path, help="An ONNX file, in place of the benchmark's own model")
    parser.add_argument("--data", type=Path, help="Its table, as Parquet")
    parser.add_argument("parts", nargs="*", default=parts)
    given = parser.parse_args()
    chosen = [parts[name] for name in given.parts]
    print("| Ratio | Measured | From |\n|---|---|---|")
    with set_up(COMMAND, given.model, given.data) as ours, set_up(given.peer, given.model, given.data) as theirs:
        for part in chosen:
            part(ours, theirs)


if __name__ == "__main__":
    main()
