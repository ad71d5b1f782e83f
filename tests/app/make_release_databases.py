"""Saves a small database of each kind for later releases to open: `python -m tests.app.make_release_databases`.

It saves the bundles of their explanations, and a signed export, too. Run it once for each release, with that release's
code, and never change an earlier release's files.
"""

import gzip
import json
import lzma
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from onnx import TensorProto, helper

from tests.support import postgres, samples
from tests.support.deployment import Deployment, eventually
from treestill._evidence.signatures import SigningKey
from treestill_service._platform.database.tables import metadata

RELEASES = Path(__file__).parents[1] / "data" / "releases"
FORMATS = RELEASES.with_name("formats")
TEST_KEY = SigningKey(Ed25519PrivateKey.from_private_bytes(bytes(range(32))))

LIVE = "/v1/models/loans/trees/live"
SMALL = samples.QUICK | {"max_leaves": 2, "proxy_rows": 600}
GATE = {"checks": [{"metric": "holdout.r2", "min": 0.5}]}
CODES = [
    {"code": "D1", "columns": ["debt"], "text": "Debt", "text_high": "Debt is high", "text_missing": "No debt given"},
    {"code": "I1", "columns": ["income"], "text": "Income is too low", "text_high": "Income is high"},
    {"code": "A1", "columns": ["age"], "text": "Age", "disclose": False},
]
ROW, SAFE = samples.ROW, samples.ROW | {"age": 60, "income": 110.0, "home": "own"}
ODD_ROWS = [
    ROW | {"income": None},
    ROW | {"age": None},
    ROW | {"home": None},
    ROW | {"home": "Rent"},
    ROW | {"home": "NULL"},
    ROW | {"income": 9000},
    ROW | {"ssn": "000-00-0000", "account": 2**60 + 1},
]


def three_class_model():
    nodes, constants = samples.score_graph()
    weights = {"coefficients": [-2.0, 0.0, 2.0], "intercepts": [-1.0, 0.5, 0.0], "post_transform": "SOFTMAX"}
    names = {"domain": "ai.onnx.ml", "classlabels_strings": ["low", "middle", "high"]}
    classify = helper.make_node("LinearClassifier", ["score"], ["label", "probabilities"], **names, **weights)
    label = helper.make_tensor_value_info("label", TensorProto.STRING, [None])
    chances = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None, 3])
    return samples.serialise([*nodes, classify], constants, [label, chances])


def file_of(ids):
    return samples.loan_table(len(ids), seed=5).assign(id=ids).to_csv(index=False).encode()


def send_batch(server, content, **options):
    form = {"options": json.dumps({"id_column": "id"} | options)}
    headers = {"Idempotency-Key": f"batch-of-{len(content)}"}
    return server.http.post(f"{LIVE}/batches", files={"data": content}, data=form, headers=headers)


def put(server, path, **body):
    server.http.put(f"/v1/models/{path}", json=body).raise_for_status()


def explain_in_every_way(server):
    ways = {"target": "repaid", "mutable": {"debt": {"direction": "down"}, "income": {}, "home": {}}}
    for options in ({"calls": 0}, {"calls": 64}, {"black_box": False}):
        server.explain("loans", [ROW, SAFE, *ODD_ROWS], "live", **options)
    put(server, "loans/reason-codes", codes=CODES)
    [first, *_] = server.explain("loans", [ROW, SAFE, *ODD_ROWS[:2]], "live", prediction_ids=list("abcd"), calls=64)
    server.explain("loans", [SAFE], "live", prediction_ids=["a"], supersedes=[first["id"]], metadata=[{"branch": 7}])
    server.explain("loans", [ROW], "live", prediction_ids=["c"], reasons_for="repaid", as_of=first["created_at"])
    server.explain("loans", [ROW, SAFE], "live", counterfactuals=ways)
    for options in ({}, {"black_box": False}):
        server.explain("loans", [ROW, ROW], "live", production_scores=[first["black_box"]["output"], 0.01], **options)

    table = samples.loan_table(200).drop(columns="region")
    scored = table.assign(risk=[1 / (1 + np.exp(-samples.loan_score(row))) for row in table.to_dict("records")])
    for name, model, config in (
        ("amounts", samples.loan_model("regression"), {}),
        ("grades", three_class_model(), {}),
        ("odds", None, {"attribution_scale": "log_odds", "against": "repaid", "cutoff": 0.3}),
        ("groups", None, {"feature_groups": {"money": ["income", "debt"]}}),
        ("plain", None, {"proxy_rows": 0, "algorithm": "cart"}),
    ):
        server.distil(name, model, samples.loan_csv(200), config=SMALL | config)
        for calls in (0, 64):
            server.explain(name, [ROW, SAFE, ODD_ROWS[1]], calls=calls)
    server.explain("amounts", [ROW], reasons_for="lower", counterfactuals=ways | {"target": {"max": 0}})
    server.explain("grades", [ROW], reasons_for="low", production_scores=[[0.2, 0.3, 0.5]])
    server.explain("groups", [ROW], counterfactuals={"target": "repaid", "mutable": {"money": {}}})
    config = json.dumps({"score_columns": ["risk"], "classes": ["repaid", "default"], "stability_runs": 0})
    files = {"data": scored.to_csv(index=False).encode()}
    server.finish(server.http.post("/v1/models/scores/distillations", files=files, data={"config": config}))
    server.explain("scores", [ROW, SAFE], production_scores=[0.72, None])


def govern(server, validator):
    for decision in ("rejected", "approved"):
        body, signed_in = {"decision": decision, "comment": "Read"}, {"Authorization": f"Bearer {validator}"}
        server.http.post(f"{LIVE}/approvals", json=body, headers=signed_in).raise_for_status()
    put(server, "loans/aliases/live/policy", require_gate=True, require_approval=True)
    put(server, "loans/aliases/staging", version=1, reason="To try")
    put(server, "loans/retention", explanation_days=36500)
    server.post("/v1/holds", model="loans", prediction_id="kept", reason="A dispute")
    server.post(f"/v1/holds/{server.post('/v1/holds', model='loans', reason='A review')['id']}/release")
    server.http.post(f"{LIVE}/evaluations", files={"data": samples.loan_csv(80, seed=3)}).raise_for_status()
    server.http.post("/sign-in", data={"key": validator})
    server.http.cookies.clear()


def fill(deployment):
    """Put something in every table. Returns a key with the answers that the server gave, the bundles and an export."""
    key, validator = (deployment.run("keys", "create", name, "--scope", "admin").stdout.strip() for name in "ab")

    def host(**settings):
        server = deployment.host(signing_key=TEST_KEY.to_pem().decode(), **settings)
        server.http.headers["Authorization"] = f"Bearer {key}"
        return server

    server = host()
    job = server.distil("loans", config=samples.QUICK, gate=GATE, promote="live", tags={"commit": "abc123"})
    server.distil("loans", samples.loan_model("regression"), config=SMALL)
    server.post("/v1/models/loans/trees/2/withdraw", reason="A mistake")
    failed = server.finish(server.submit("loans", data=samples.loan_csv(50) + b"30,Jane Roe,0.1,own,north\n"))
    govern(server, validator)

    retries = {
        "first": {"instances": [ROW, ROW | {"income": None, "home": "château"}], "prediction_ids": ["erased", "kept"]},
        "second": {"instances": [ROW], "prediction_ids": ["retried"]},
    }
    first, second = (
        server.http.post(f"{LIVE}/explanations", json=body, headers={"Idempotency-Key": name})
        for name, body in retries.items()
    )
    erased, kept = (f"/v1/explanations/{explanation['id']}" for explanation in first.json()["explanations"])
    server.post("/v1/erasures", prediction_id="erased", reason="On request")
    explain_in_every_way(server)
    batch = server.finish(send_batch(server, file_of(["r1", "r2", "r3"]) + b"30,much,0.1,own,north,r4\n"))
    eventually(lambda: not server.get(f"{LIVE}/drift")["pending"])

    lists = [f"{LIVE}/{part}" for part in ("gates", "evaluations", "tags", "approvals", "fidelity")]
    lists += [f"/v1/models/loans/{part}" for part in ("aliases/live/history", "aliases/live/policy", "reason-codes")]
    lists += ["/v1/models/loans/retention", "/v1/holds", LIVE, *(f"/v1/jobs/{one['id']}" for one in (job, batch))]
    downloads = [f"/v1/jobs/{batch['id']}/{part}?format=jsonl" for part in ("explanations", "rejections")]
    stored = [f"/v1/explanations/{one['id']}" for one in server.get("/v1/explanations", limit=1000)["items"]]
    expected = {
        "key": key,
        "answers": {path: server.get(path) for path in lists},
        "kept": {"path": kept, "text": server.http.get(kept).text},
        "gone": [erased, "/v1/models/loans/trees/2"],
        "explanations": {path: server.http.get(path).text for path in stored},
        "downloads": {path: server.http.get(path).text for path in downloads},
        "retries": {"requests": retries, "second": second.text},
        "failed": f"/v1/jobs/{failed['id']}",
        "checkpoint": server.get("/v1/journal/checkpoint"),
    }
    bundles = [server.get(f"{path}/bundle") for path in stored]
    export = server.http.get("/v1/explanations/export", params={"model": "loans", "format": "signed"}).content
    server.kill()

    server = host(max_instances=2)
    cut_short = send_batch(server, file_of([f"part-{row}" for row in range(16)]), calls=8000)
    expected["interrupted_batch"] = cut_short.headers["location"]
    eventually(lambda: server.get(expected["interrupted_batch"])["batch"]["explained"])
    server.kill()

    server = host(workers=0)
    expected["queued"] = server.submit("loans", config=SMALL).headers["location"]
    expected["queued_batch"] = send_batch(server, file_of(["waits", "erased-while-queued"])).headers["location"]
    server.explain("loans", [ROW], "live", prediction_ids=["erased-while-queued"])
    server.post("/v1/erasures", model="loans", prediction_id="erased-while-queued", reason="On request")
    server.get("/v1/journal/checkpoint")
    server.kill()
    assert [name for name in metadata.tables if not deployment.query(f"SELECT 1 FROM {name} LIMIT 1")] == []
    return expected, bundles, export


def dump(deployment):
    if deployment.backend == "sqlite":
        with deployment.database() as database, database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(deployment.directory / "copy"),))
        return (deployment.directory / "copy").read_bytes()
    command = [postgres.find_binaries() / "pg_dump", "--inserts", "--no-owner", deployment.settings["database_url"]]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith(b"\\"))  # Those are commands for psql.


def main():
    number = version("treestill")
    release = RELEASES / number
    release.mkdir(parents=True, exist_ok=True)
    with postgres.Cluster() as cluster:
        for url in (None, cluster.url):
            with tempfile.TemporaryDirectory() as directory, Deployment(Path(directory), url) as deployment:
                expected, bundles, export = fill(deployment)
                expected = json.dumps(expected).encode()
                (release / f"{deployment.backend}.expected.json.gz").write_bytes(gzip.compress(expected))
                (release / f"{deployment.backend}.gz").write_bytes(gzip.compress(dump(deployment)))
    (FORMATS / f"signed-{number}.bundles.json.xz").write_bytes(lzma.compress(json.dumps(bundles).encode()))
    (FORMATS / f"signed-{number}.export.jsonl.xz").write_bytes(lzma.compress(export))


if __name__ == "__main__":
    main()
