"""Kills servers, workers and Postgres under load: `python -m benchmarks.soak --help`. It needs Postgres.

Clients send explanations, batches and distillations, and repeat each with its idempotency key until it is acknowledged.
Jobs' own processes and their models are killed too, on top of KILLS. So are two faults in which nothing dies:
open connections to Postgres fall into a black hole, and a server or a worker is stalled for a while.
It exits 1 unless all that was acknowledged is there exactly once, and `treestill audit` passes.
"""

import argparse
import contextlib
import itertools
import json
import random
import sys
import tempfile
import threading
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pandas as pd
import psutil

from tests.support import samples
from tests.support.black_hole import Relay
from tests.support.deployment import Deployment, eventually
from tests.support.postgres import Cluster
from treestill._evidence.signatures import SigningKey

BATCH_ROWS = 1500
# Attempts are not capped, since every death here is the benchmark's doing. Small parts make many commits.
SETTINGS = {"job_attempts": 1000, "job_silence_seconds": 2, "max_instances": 50}
VICTIMS = {"server": 6, "worker": 4, "job": 4, "Postgres": 3, "black hole": 1, "stall": 1}
KILLED = ("server", "worker", "Postgres")
# The longest outlasts a transaction's time limit, and the others a job's silence.
STALL_SECONDS = (3, 5, 35)


class Subject:
    """A model with its table and config. By default, the small sample."""

    def __init__(self, model=None, data=None, config=None):
        self.model = model.read_bytes() if model else samples.loan_model()
        self.data = data.read_bytes() if data else samples.loan_csv()
        self.config = tomllib.loads(config.read_text()) if config else {} if model else samples.QUICK
        read = pd.read_parquet if data and data.suffix == ".parquet" else pd.read_csv
        self.table = (read(data) if data else samples.loan_table(BATCH_ROWS)).head(BATCH_ROWS)
        self.row = json.loads(self.table.head(1).to_json(orient="records", date_format="iso"))[0]


class Clients:
    """Each method sends work until `stopping` is set, and returns what was acknowledged."""

    def __init__(self, servers, subject):
        self.servers, self.subject, self.stopping = servers, subject, threading.Event()

    def insist(self, method, path, key=None, **options):
        while True:
            with contextlib.suppress(httpx.TransportError):
                headers = {"Idempotency-Key": key} if key else {}
                response = random.choice(self.servers).http.request(method, path, headers=headers, **options)
                if response.status_code != 503:
                    return response.raise_for_status()
            time.sleep(0.2)

    def names(self, kind):
        return itertools.takewhile(lambda _: not self.stopping.is_set(), (f"{kind}-{n}" for n in itertools.count()))

    def finish(self, path, key, **form):
        job = self.insist("POST", path, key, **form).json()
        while not job["finished_at"]:
            job = self.insist("GET", f"/v1/jobs/{job['id']}?wait=5").json()
        return job

    def explain(self, kind):
        sent = {}
        for name in self.names(kind):
            body = {"instances": [self.subject.row], "prediction_ids": [name], "calls": 0}
            [sent[name]] = self.insist("POST", "/v1/models/m/trees/1/explanations", name, json=body).json()[
                "explanations"
            ]
            time.sleep(0.1)
        return sent

    def batches(self):
        sent, options = [], {"options": json.dumps({"id_column": "soak_id", "calls": 0})}
        for name in self.names("batch"):
            ids = [f"{name}-{row}" for row in range(len(self.subject.table))]
            table = self.subject.table.assign(soak_id=ids).to_csv(index=False).encode()
            sent.append((self.finish("/v1/models/m/trees/1/batches", name, files={"data": table}, data=options), ids))
        return sent

    def distillations(self):
        sent, files = [], {"model": self.subject.model, "data": self.subject.data}
        for seed, name in enumerate(self.names("tree"), self.subject.config.get("seed", 0) + 1):
            config = {"config": json.dumps(self.subject.config | {"seed": seed})}
            sent.append(self.finish("/v1/models/m/distillations", name, files=files, data=config))
        return sent


def kill_one(victim, cluster, relay, servers, workers):
    """Say whether there was one to kill. A process is started again once Postgres is back, or it would exit."""
    if victim == "Postgres":
        cluster.crash()
        cluster.start()
        return True
    if victim == "black hole":
        relay.swallow()
        return True
    if victim == "stall":
        process = psutil.Process(random.choice([*servers, *workers]).pid)
        process.suspend()
        time.sleep(random.choice(STALL_SECONDS))
        process.resume()
        return True
    if victim == "job":
        with contextlib.suppress(psutil.Error, IndexError):
            random.choice([one for one in random.choice(workers).descendants() if one.nice() > 0]).kill()
            return True
        return False
    process = random.choice(servers if victim == "server" else workers)
    process.kill()
    process.start()
    return True


def faults_in(deployment, server, explanations, batches, trees, crashed):
    for job in [*trees, *(job for job, _ in batches)]:
        if job["error"] and job not in crashed:
            yield f"a {job['kind']} failed: {job['error']}"
    stored = Counter(name for (name,) in deployment.query("SELECT prediction_id FROM explanations"))
    wanted = Counter([*explanations, *(name for _, ids in batches for name in ids)])
    yield from (f"{name} is lost" for name in wanted - stored)
    yield from (f"{name} is doubled" for name in stored - wanted)
    for name, sent in explanations.items():
        if server.get(f"/v1/explanations/{sent['id']}") != sent:
            yield f"{name} has changed"
    for job, ids in batches:
        lines = server.http.get(f"/v1/jobs/{job['id']}/explanations?format=jsonl").text.splitlines()
        if job["status"] != "succeeded" or [json.loads(line)["prediction_id"] for line in lines] != ids:
            yield f"batch {job['id']} is not whole"
    versions = [number for (number,) in deployment.query("SELECT version FROM versions ORDER BY version")]
    if [1, *(job["version"] for job in trees if job not in crashed)] != versions or versions[-1] != len(versions):
        yield f"the versions are {versions}"
    [(jobs,)] = deployment.query("SELECT count(*) FROM jobs WHERE parent_id IS NULL")
    if jobs != 1 + len(batches) + len(trees):
        yield "a job is doubled"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200)
    parser.add_argument("--model", type=Path, help="An ONNX file, in place of the sample.")
    parser.add_argument("--data", type=Path, help="Its table, as CSV or Parquet.")
    parser.add_argument("--config", type=Path, help="Its config, as TOML.")
    asked = parser.parse_args()
    if bool(asked.model) != bool(asked.data):
        parser.error("--model and --data go together")
    kills, subject = asked.kills, Subject(asked.model, asked.data, asked.config)
    random.seed(0)
    victims = itertools.chain(["black hole", "stall"], iter(lambda: random.choices([*VICTIMS], VICTIMS.values())[0], 0))
    settings = SETTINGS | {"signing_key": SigningKey().to_pem().decode()}
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(durable=True))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        deployment = stack.enter_context(Deployment(directory, cluster.url, forks=True))
        relay = stack.enter_context(Relay(cluster.url))
        settings["database_url"] = relay.url
        servers = [deployment.serve(workers=0, **settings) for _ in range(2)]
        workers = [deployment.worker(**settings) for _ in range(2)]
        servers[0].distil("m", subject.model, subject.data, config=subject.config)
        clients, killed, started = Clients(servers, subject), Counter(), time.monotonic()
        key, checkpoint = directory / "key.pem", directory / "checkpoint.json"
        key.write_bytes(clients.insist("GET", "/v1/journal/key").content)
        with ThreadPoolExecutor() as threads:
            loads = [threads.submit(clients.explain, kind) for kind in ("left", "right")]
            loads += [threads.submit(clients.batches), threads.submit(clients.distillations)]
            try:
                while (done := sum(killed[victim] for victim in KILLED)) < kills:
                    time.sleep(random.uniform(0.5, 2.5))
                    victim = next(victims)
                    killed[victim] += kill_one(victim, cluster, relay, servers, workers)
                    if victim in KILLED and (done + 1) % 50 == 0:
                        print(f"{done + 1} kills in {(time.monotonic() - started) / 60:.0f} minutes", file=sys.stderr)
                    if done == kills // 2:
                        checkpoint.write_bytes(clients.insist("GET", "/v1/journal/checkpoint").content)
            finally:
                clients.stopping.set()
        left, right, batches, trees = (load.result() for load in loads)
        # A distillation whose model is killed says so and ends. It must have published nothing.
        crashed = [job for job in trees if job["error"] and job["error"]["code"] == "model_crashed"]
        faults = list(faults_in(deployment, servers[0], left | right, batches, trees, crashed))
        eventually(lambda: deployment.query("SELECT count(*) FROM journal WHERE seq IS NULL") == [(0,)])
        audit = deployment.run("audit", "--public-key", key, "--checkpoint", checkpoint)
    again = sum(job["attempts"] > 1 for job in [*trees, *(job for job, _ in batches)])
    print(f"Kills in {(time.monotonic() - started) / 60:.0f} minutes: {dict(killed)}")
    print(f"Acknowledged: {len(left) + len(right):,} explanations, {len(batches)} batches, {len(trees)} distillations")
    print(
        f"{again} of the jobs were started more than once. Lost, doubled or changed: {len(faults)}",
        *faults[:20],
        sep="\n",
    )
    print(f"{len(crashed)} distillations ended with model_crashed, as their model's process was killed")
    print(audit.stdout, audit.stderr)
    sys.exit(bool(faults or audit.returncode))


if __name__ == "__main__":
    main()
