"""What the load is put on: one API process with a key on a durable Postgres, a distilled model, and the peer."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier

from tests.support.deployment import COMMAND, Deployment, Server, eventually
from tests.support.postgres import Cluster, free_port
from treestill._evidence.signatures import SigningKey

FEATURES = 12
CONFIG = {}


@dataclass(frozen=True)
class Bench:
    deployment: Deployment
    server: Server
    key: str
    files: tuple[bytes, bytes]
    rows: list[dict]


@contextlib.contextmanager
def set_up(command=COMMAND, model=None, data=None):
    """`model` and `data` are an ONNX file and a Parquet file, to use in place of the benchmark's own."""
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(durable=True))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        deployment = stack.enter_context(Deployment(directory, cluster.url, command=command))
        del deployment.settings["drift_seconds"]  # Unlike the tests' servers, this one has the default.
        making = [*command, "keys", "create", "load", "--scope", "admin"]
        key = subprocess.run(making, env=deployment.environment(), capture_output=True, text=True).stdout.strip()
        server = deployment.serve(signing_key=SigningKey().to_pem().decode())
        server.http.headers["Authorization"] = f"Bearer {key}"
        content, table = (model.read_bytes(), pd.read_parquet(data)) if model else _boosted_classifier()
        inputs = onnx.load_from_string(content).graph.input
        order = {"inputs": {inputs[0].name: list(table)}} if len(inputs) == 1 else {}
        files = (content, table.to_parquet())
        server.distil("load", *files, config={"stability_runs": 0, **order, **CONFIG})
        server.http.put("/v1/models/load/aliases/live", json={"version": 1}).raise_for_status()
        rows = json.loads(table.to_json(orient="records"))
        yield Bench(deployment, server, key, files, rows)


def _boosted_classifier():
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, FEATURES)).round(3)
    score = x @ random.normal(size=FEATURES) / 2 + 2 * x[:, 0] * (x[:, 1] > 0) + np.abs(x[:, 2])
    classifier = GradientBoostingClassifier(random_state=0).fit(
        x, (score + random.logistic(size=len(x)) > 0).astype(int)
    )
    model = to_onnx(classifier, x[:1].astype(np.float32))
    return model.SerializeToString(), pd.DataFrame(x, columns=[f"feature_{index}" for index in range(FEATURES)])


@contextlib.contextmanager
def echo_server():
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.load.echo:app", f"--port={port}", "--log-level=warning"]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as process:
        try:
            eventually(is_listening)
            yield port
        finally:
            process.kill()
