"""The service under load, as ratios within one run: `python -m benchmarks.load [PART ...]`. It needs Postgres.

The parts are rates, latency, memory, journal, look_up and audit. It prints the table in docs/operations.md.
"""

import hashlib
import random
import statistics
import sys
from functools import partial

import psutil

from benchmarks.load.bench import echo_server, set_up
from benchmarks.load.journal import add_records, run_audit, server_without_journal
from benchmarks.load.traffic import CONNECTIONS, request, send
from tests.support.deployment import eventually

EXPLAIN = "/v1/models/load/trees/live/explanations"
ROUNDS = 3
SECONDS = 3
WARM_UP, REQUESTS = 5_000, 100_000
FEW, MANY = 10_000, 1_000_000


def single_rows(bench, path=EXPLAIN, *, black_box=False, prefix="row", **options):
    bodies = (
        {"instances": [row], "prediction_ids": [f"{prefix}-{index}"], "black_box": black_box, **options}
        for index, row in enumerate(bench.rows)
    )
    return [request(path, bench.key, body) for body in bodies]


def report(what, ratio, figures):
    print(f"| {what} | {ratio:.2f}× | {figures} |", flush=True)


def rates(bench):
    """Rounds alternate between the cases, so that a slow moment of the machine falls on all of them."""
    with echo_server() as echo_port:
        cases = [
            (echo_port, single_rows(bench, "/echo")),
            (bench.server.port, single_rows(bench, black_box=True)),
            (bench.server.port, single_rows(bench, calls=0)),
            (bench.server.port, [request(EXPLAIN, bench.key, {"instances": bench.rows[:1000]})]),
        ]
        for case in cases:
            send(*case, seconds=SECONDS / 6)
        rounds = [[send(*case, seconds=SECONDS).rate for case in cases] for _ in range(ROUNDS)]
    echo, stored, least, batches = map(statistics.median, zip(*rounds, strict=True))
    report("Default requests / echo", stored / echo, f"{stored:,.0f} and {echo:,.0f} a second")
    report("With `black_box: false` and `calls: 0` / echo", least / echo, f"{least:,.0f} a second")
    rows = batches * len(bench.rows[:1000])
    report("Cost of a row: default request of 1,000 / alone", stored / rows, f"{rows:,.0f} rows a second")


def latency(bench):
    server, requests = bench.server, single_rows(bench)
    idle = send(server.port, requests, seconds=ROUNDS * SECONDS).milliseconds(99)
    job = server.submit("busy", *bench.files, config={"stability_runs": 100}).headers["location"]
    eventually(lambda: server.get(job)["progress"] > 0)
    busy = send(server.port, requests, seconds=ROUNDS * SECONDS).milliseconds(99)
    server.post(f"{job}/cancel")  # This is refused if the job has ended, which would have spoilt the measurement.
    report("p99 latency: during a distillation / idle", busy / idle, f"{busy:.1f} and {idle:.1f} ms")


def memory(bench):
    requests, process = single_rows(bench), psutil.Process(bench.server.pid)
    sizes = []
    for count in (WARM_UP, REQUESTS):
        send(bench.server.port, requests, count=count)
        sizes.append(process.memory_info().rss / 2**20)
    before, after = sizes
    report(f"Memory: after {REQUESTS:,} requests / before", after / before, f"{after:.0f} and {before:.0f} MB")


def look_up(bench):
    """The records are made in the database, with short bodies: through the API they would take gigabytes."""
    medians, made = [], 0
    for total in (FEW, MANY):
        numbers = f"FROM generate_series({made}, {total - 1}) AS n, lpad(to_hex(n), 32, '0') AS id"
        bench.deployment.query(f"INSERT INTO explanations SELECT id, 'load', 1, md5(n::text), now(), 'load' {numbers}")
        bench.deployment.query(f"INSERT INTO explanation_bodies (id, body) SELECT id, '{{}}' {numbers}")
        made = total
        wanted = [
            hashlib.md5(b"%d" % number).hexdigest()
            for number in random.Random(0).sample(range(total), min(total, 1500))
        ]
        assert len(bench.server.get("/v1/explanations", prediction_id=wanted[0])["items"]) == 1
        requests = [request(f"/v1/explanations?prediction_id={one}", bench.key) for one in wanted]
        medians.append(send(bench.server.port, requests, count=len(requests), connections=1).milliseconds(50))
    few, many = medians
    report(f"Look-up: {MANY:,} records / {FEW:,}", many / few, f"{many:.2f} and {few:.2f} ms")


def journal(bench):
    batch = [request(EXPLAIN, bench.key, {"instances": bench.rows[:1000], "black_box": False})]
    with server_without_journal(bench.deployment) as peer:
        cases = (("alone", single_rows(bench), 1, CONNECTIONS), ("request of 1,000", batch, 1000, 2))
        for name, requests, rows, connections in cases:
            load = partial(send, requests=requests, seconds=SECONDS, connections=connections)
            rounds = []
            for _ in range(1 + 2 * ROUNDS):
                rounds.append([load(server.port).rate for server in (peer, bench.server)])
                bench.server.get("/v1/journal/checkpoint")  # So that no sealing falls in the peer's round.
            without, with_it = (rows * statistics.median(rates) for rates in zip(*rounds[1:], strict=True))
            figures = f"{with_it:,.0f} and {without:,.0f} rows a second"
            report(f"Rate with the journal / without: {name}", with_it / without, figures)


def audit(bench):
    add_records(bench, FEW)
    few, _ = run_audit(bench)
    add_records(bench, MANY - FEW)
    many, seconds = run_audit(bench)
    figures = f"{many:.0f} and {few:.0f} MB; {seconds:.0f} s for the larger"
    report(f"An audit's memory: {MANY:,} records / {FEW:,}", many / few, figures)


def main(names):
    # Look-up and audit each need a table that holds nothing else, and so a database of their own.
    groups = ((rates, latency, memory, journal), (look_up,), (audit,))
    if unknown := set(names) - {part.__name__ for group in groups for part in group}:
        sys.exit(f"There is no part {unknown.pop()!r}.\n\n{__doc__}")
    print("| Ratio | Measured | From |\n|---|---|---|")
    for group in groups:
        if parts := [part for part in group if not names or part.__name__ in names]:
            with set_up() as bench:
                for part in parts:
                    part(bench)


if __name__ == "__main__":
    main(sys.argv[1:])
