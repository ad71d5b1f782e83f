"""Saves a small database of each kind for later releases to open: `python -m tests.service.make_release_databases`.

Run it once for each release, and never change an earlier release's files.
"""

import gzip
import json
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support import postgres, samples
from tests.support.deployment import Deployment

RELEASES = Path(__file__).parents[1] / "data" / "releases"


def fill(deployment):
    """Put something in every table, and return a key with the answers that the server gave."""
    key = deployment.run("keys", "create", "fixture", "--scope", "admin").stdout.strip()
    server = deployment.serve()
    server.http.headers["Authorization"] = f"Bearer {key}"
    gate = {"checks": [{"metric": "holdout.r2", "min": 0.5}]}
    job = server.distil("loans", config={"max_leaves": 3}, gate=gate, promote="live", tags={"commit": "abc123"})
    server.distil("loans", samples.loan_model("regression"))
    server.post("/v1/models/loans/trees/2/withdraw", reason="A mistake")
    tree, rows = "/v1/models/loans/trees/live", [samples.ROW, samples.ROW | {"income": None, "home": "château"}]
    body = {"instances": rows, "prediction_ids": ["erased", "kept"]}
    asked = server.http.post(f"{tree}/explanations", json=body, headers={"Idempotency-Key": "first"})
    erased, kept = (f"/v1/explanations/{explanation['id']}" for explanation in asked.json()["explanations"])
    server.post("/v1/erasures", prediction_id="erased", reason="On request")
    server.http.post(f"{tree}/evaluations", files={"data": samples.loan_csv(80, seed=3)}).raise_for_status()
    lists = [f"{tree}/{part}" for part in ("gates", "evaluations", "tags")] + ["/v1/models/loans/aliases/live/history"]
    answers = {path: server.get(path) for path in (tree, f"{tree}/fidelity", f"/v1/jobs/{job['id']}", *lists)}
    server.terminate()
    server.wait()

    server = deployment.serve(workers=0)
    server.http.headers["Authorization"] = f"Bearer {key}"
    return {
        "key": key,
        "answers": answers,
        "kept": {"path": kept, "text": server.http.get(kept).text},
        "gone": [erased, "/v1/models/loans/trees/2"],
        "queued": server.submit("loans").headers["location"],
    }


def dump(deployment):
    if deployment.backend == "sqlite":
        with deployment.database() as database, database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(deployment.directory / "copy"),))
        return (deployment.directory / "copy").read_bytes()
    command = [postgres.find_binaries() / "pg_dump", "--inserts", "--no-owner", deployment.settings["database_url"]]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith(b"\\"))  # Those are commands for psql.


def main():
    release = RELEASES / version("treestill")
    release.mkdir(parents=True, exist_ok=True)
    with postgres.Cluster() as cluster:
        for url in (None, cluster.url):
            with tempfile.TemporaryDirectory() as directory, Deployment(Path(directory), url) as deployment:
                expected = json.dumps(fill(deployment)).encode()
                (release / f"{deployment.backend}.expected.json.gz").write_bytes(gzip.compress(expected))
                (release / f"{deployment.backend}.gz").write_bytes(gzip.compress(dump(deployment)))


if __name__ == "__main__":
    main()
