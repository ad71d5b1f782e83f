"""Explaining a file."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.platform.runaway_models import looping_model
from tests.platform.watching import mid_job
from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.keys import Keys
from tests.support.marks import on_both_databases, on_postgres


def nightly(rows=60, prefix=""):
    table = samples.loan_table(rows, seed=5)
    return table.assign(id=[f"{prefix}{row:07}" for row in reversed(range(rows))])


def submit(server, model, table, ref="latest", http=None, headers=None, **options):
    content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
    path, fields = f"/v1/models/{model}/trees/{ref}/batches", {"options": json.dumps(options)}
    return (http or server.http).post(path, files={"data": ("night.csv", content)}, data=fields, headers=headers)


def download(server, job, form="csv", what="explanations"):
    response = server.http.get(f"/v1/jobs/{job['id']}/{what}", params={"format": form})
    assert response.status_code == 200, response.text
    if form == "jsonl":
        return [json.loads(line) for line in response.text.splitlines()]
    if form == "parquet":
        return pd.read_parquet(io.BytesIO(response.content))
    return pd.read_csv(io.BytesIO(response.content), dtype={"prediction_id": str})


@on_both_databases
def test_a_batch_explains_each_good_row_as_a_request_would_and_reports_the_others(server, loans, name):
    table = nightly(prefix=name).astype({"income": object})
    table.loc[3, "income"] = "41 k"
    job = server.finish(submit(server, loans, table, id_column="id", calls=20))
    assert (job["kind"], job["status"], job["version"], job["progress"]) == ("batch", "succeeded", 1, 1)
    assert [job["batch"][count] for count in ("rows", "explained", "rejected")] == [60, 59, 1]
    [rejection] = download(server, job, "jsonl", "rejections")
    assert (rejection["row"], rejection["prediction_id"]) == (5, table.id[3])
    assert job["batch"]["first_rejections"] == [rejection]

    good, whole = table.drop(3), download(server, job, "jsonl")
    asked = server.explain(loans, good[list(samples.ROW)].to_dict("records"), calls=20)
    for made, alone in zip(whole, asked, strict=True):
        assert {**made, "id": 0, "created_at": 0, "prediction_id": None} == {**alone, "id": 0, "created_at": 0}
    assert server.get("/v1/explanations", prediction_id=table.id[0])["items"] == whole[:1]
    assert server.get(f"/v1/explanations/{whole[0]['id']}/replay")["match"]
    for flat in (download(server, job), download(server, job, "parquet")):
        assert (flat.prediction_id.tolist(), flat.row.tolist()) == (good.id.tolist(), (good.index + 2).tolist())
        assert flat.decision.tolist() == [made["black_box"]["label"] for made in whole]
        assert flat.score.tolist() == [made["black_box"]["output"][1] for made in whole]
        assert flat.reason_1.tolist() == [made["reason_codes"][0]["text"] for made in whole]

    server.post("/v1/erasures", prediction_id=table.id[1], reason="Asked")
    assert download(server, job).prediction_id.tolist() == good.drop(1).id.tolist()


def test_only_keeps_the_rows_that_the_model_or_production_gave_that_class(server, loans):
    table = nightly()
    answers = [made["black_box"] for made in server.explain(loans, table.to_dict("records"), calls=0)]
    table["p"] = [answer["output"][1] for answer in answers]
    repaid = [index for index, answer in enumerate(answers) if answer["label"] == "repaid"]
    table.loc[repaid[:3], "p"] = [0.9, 45, float("nan")]
    job = server.finish(submit(server, loans, table, id_column="id", score_column="p", only="default", calls=0))
    flat = download(server, job)
    assert flat.prediction_id.tolist() == table.id.drop(repaid[1:]).tolist()
    assert flat[~flat.production_matches].prediction_id.tolist() == [table.id[repaid[0]]]
    assert set(flat.reasons_for) == {"default"}
    assert [job["batch"][count] for count in ("skipped", "rejected", "mismatched")] == [len(repaid) - 2, 1, 1]


def test_a_version_without_a_model_file_decides_by_its_score_column_and_never_by_the_tree(server, name):
    table = samples.loan_table().drop(columns="region")
    table["risk"] = 1 / (1 + np.exp(-table.apply(samples.loan_score, axis=1)))
    config = {"score_columns": ["risk"], "classes": ["repaid", "default"], "max_size": 5, "stability_runs": 0}
    form = {"files": {"data": table.to_csv(index=False).encode()}, "data": {"config": json.dumps(config)}}
    server.finish(server.http.post(f"/v1/models/{name}/distillations", **form))
    flat = download(server, server.finish(submit(server, name, table[:30])))
    assert flat.score.tolist() == pytest.approx(table.risk[:30].tolist())
    assert set(flat.reasons_from) == {"tree"} and flat.reason_1.dropna().str.contains("which raises").all()
    unscored = server.finish(submit(server, name, table[:30].drop(columns="risk")))
    assert unscored["batch"]["unanswered"] == 30 and download(server, unscored).decision.isna().all()
    assert "'risk'" in server.finish(submit(server, name, nightly(), only="default"))["error"]["detail"]


@pytest.mark.parametrize(
    ("config", "wanted", "bad"),
    [
        ({"score_columns": ["logit"], "reading": "positive_logit", "classes": [-1, 1]}, -1, "high"),
        ({"score_columns": ["verdict"], "reading": "labels"}, "low", "referred"),
        ({"score_columns": ["high", "low"], "classes": ["low", "high"]}, "low", 0.999),
    ],
)
def test_a_version_without_a_model_file_reads_a_files_scores_as_it_read_its_own(server, name, config, wanted, bad):
    table = nightly(300)
    table["logit"] = samples.loan_score(table) + np.random.default_rng(0).normal(0, 2, len(table))
    table["high"] = 1 / (1 + np.exp(-table.logit))
    table = table.assign(low=1 - table.high, verdict=np.where(table.logit > 0, "high", "low"))
    quick = {"algorithm": "slim", "max_leaves": 2, "stability_runs": 0, "inputs": {"input": ["income", "debt"]}}
    form = {"files": {"data": table.to_csv(index=False).encode()}, "data": {"config": json.dumps(config | quick)}}
    assert server.finish(server.http.post(f"/v1/models/{name}/distillations", **form))["status"] == "succeeded"
    own = config["score_columns"]
    table = table.astype({own[0]: object})
    table.loc[0, own[0]] = bad
    job = server.finish(submit(server, name, table, id_column="id", score_column=own[::-1], only=wanted))
    flat = download(server, job)
    assert flat.prediction_id.tolist() == table[1:].query("verdict == 'low'").id.tolist()
    assert set(flat.decision) == {wanted} and [one["row"] for one in job["batch"]["first_rejections"]] == [2]
    assert job["batch"]["doubtful"] == (~flat.tree_agrees).sum() > 0
    assert flat.warnings.str.contains("The tree disagrees").tolist() == (~flat.tree_agrees).tolist()
    assert job["batch"]["from_tree"] == len(flat)
    assert "reads its scores from" in problem(submit(server, name, table, score_column="debt"), 422, "invalid_request")


def test_the_score_is_of_the_output_that_the_reasons_are_for(server, name):
    table = nightly(200)[["income", "debt"]].assign(limit=lambda own: 9 * own.income, fee=lambda own: -5 * own.debt)
    config = {"score_columns": ["limit", "fee"], "algorithm": "slim", "max_leaves": 2, "stability_runs": 0}
    config["inputs"] = {"input": ["income", "debt"]}
    form = {"files": {"data": table.to_csv(index=False).encode()}, "data": {"config": json.dumps(config)}}
    server.finish(server.http.post(f"/v1/models/{name}/distillations", **form))
    flat = download(server, server.finish(submit(server, name, table[:5], reasons_for="fee")), "parquet")
    assert flat.score.tolist() == pytest.approx(table.fee[:5].tolist())


def test_what_cannot_be_done_is_refused_before_a_row_is_stored(server, loans, name):
    for options, words in [
        ({"only": "declined"}, "The classes are 'repaid', 'default'"),
        ({"id": "id"}, "no option 'id'"),
        ({"calls": -1}, "'calls'"),
        ({"score_column": ["a", "b", "c"]}, "a column for each"),
    ]:
        assert words in problem(submit(server, loans, nightly(), **options), 422, "invalid_request")
    problem(submit(server, loans, nightly(), ref=9), 404, "version_not_found")
    job = server.finish(submit(server, loans, nightly(prefix=name).drop(columns="debt"), id_column="id"))
    assert (job["status"], job["batch"]["explained"]) == ("failed", 0) and "'debt'" in job["error"]["detail"]
    assert download(server, job, "parquet").empty


def test_the_command_writes_the_flat_table_with_ids_as_text(treestill, loans, tmp_path):
    table = nightly(5).astype({"age": object})
    table.loc[1, "age"], table.loc[2, "id"] = "old", "@SUM(1)"
    table.to_excel(tmp_path / "night.xlsx", index=False)
    command = ("explain", loans, "--rows", tmp_path / "night.xlsx", "--id-column", "id", "--calls", 0)
    done = treestill(*command, "--output", tmp_path / "out.csv", "--rejected", tmp_path / "bad.csv")
    assert (done.returncode, done.stdout) == (1, "") and "Row 3 was not explained. The value of 'age'" in done.stderr
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert written.prediction_id.tolist() == ["0000004", "'@SUM(1)", "0000001", "0000000"]
    assert pd.read_csv(tmp_path / "bad.csv").row.tolist() == [3]
    printed = treestill(*command, "--json", "--no-strict")
    assert (printed.returncode, json.loads(printed.stdout)[1]["prediction_id"]) == (0, "@SUM(1)")
    for output in ("night.xlsx", "out.txt", "absent/out.csv"):
        assert treestill(*command, "--output", tmp_path / output).returncode == 2


@on_both_databases
def test_a_batch_does_not_wait_for_a_distillation_and_a_cancelled_one_keeps_no_rows_waiting(deployment):
    keys = Keys(deployment)
    admin = keys.create("admin")
    server = deployment.host(model_seconds=3000, max_instances=10)
    server.http.headers["Authorization"] = f"Bearer {admin}"
    server.distil("m", looping_model(above=1000))
    endless = server.submit("endless", looping_model()).headers["location"]
    eventually(lambda: server.get(endless)["status"] == "running")
    table = nightly(100)
    table.loc[35, "debt"] = 5000
    owner, other = (keys.client(server, keys.create("explain")) for _ in range(2))
    send = {"http": owner, "headers": {"Idempotency-Key": "tonight"}, "id_column": "id", "calls": 0}
    path = submit(server, "m", table, **send).headers["location"]
    assert submit(server, "m", table, **send).headers["location"] == path
    eventually(lambda: owner.get(path).json()["batch"]["explained"] == 90 and server.get(path)["progress"] > 0.5)
    assert [job["kind"] for job in server.get("/v1/jobs")["items"]] == ["batch", "distillation", "distillation"]
    problem(owner.get(f"{path}/explanations"), 409, "job_unfinished")
    for refused in (other.get(path), other.post(f"{path}/cancel"), owner.post(f"{endless}/cancel")):
        problem(refused, 403, "forbidden")

    job = owner.post(f"{path}/cancel").json()
    assert download(server, job).prediction_id.tolist() == table.id.drop(range(30, 40)).tolist()
    problem(other.get(f"{path}/explanations"), 403, "forbidden")
    assert deployment.query("SELECT count(*) FROM batch_parts") == [(0,)]
    assert deployment.query("SELECT kind FROM jobs WHERE status IN ('queued', 'running')") == [("distillation",)]
    keys.close()


@on_postgres
def test_workers_share_a_file_and_a_killed_one_costs_no_row_and_doubles_none(deployment):
    settings = {"max_instances": 10, "job_silence_seconds": 1.5, "job_attempts": 1}
    server, first = deployment.host(workers=0, **settings), deployment.worker(**settings)
    server.distil("m")
    table = nightly(rows := 600)
    with deployment.database() as database, database.write() as connection:
        # The 21st part cannot be taken while this lasts, so the batch cannot end before the kill.
        with deployment.holding_models():
            path = submit(server, "m", table, id_column="id", calls=0).headers["location"]
            claimed = "SELECT count(*) FROM batch_parts WHERE claims > 0"
            eventually(lambda: deployment.query(claimed) == [(2,)])
            connection.exec_driver_sql("SELECT 1 FROM batch_parts WHERE position = 20 FOR UPDATE")
            deployment.worker(**settings)
            eventually(lambda: deployment.query(claimed) == [(4,)])
        eventually(lambda: server.get(path)["batch"]["explained"] > 50)
        first.kill()
    job = server.get(path, wait=120)
    assert (job["status"], job["attempts"], job["batch"]["explained"]) == ("succeeded", 2, rows)
    assert download(server, job).prediction_id.tolist() == table.id.tolist()
    assert deployment.query("SELECT count(*), count(DISTINCT prediction_id) FROM explanations") == [(rows, rows)]
    assert deployment.query("SELECT count(*) FROM journal WHERE kind = 'explanation'") == [(rows,)]


def test_a_batch_goes_on_after_its_models_process_is_killed(deployment):
    server = deployment.serve()
    server.distil("m", config={"algorithm": "cart", "stability_runs": 0, "proxy_rows": 0})
    with deployment.holding_models():
        submission = submit(server, "m", nightly())
        mid_job(server).kill()
    job = server.finish(submission)
    assert (job["status"], job["attempts"], job["batch"]["explained"]) == ("succeeded", 2, 60)


@on_both_databases
def test_long_batches_let_a_short_one_in_and_say_when_they_will_end(deployment):
    server = deployment.host(max_instances=25)
    server.distil("m")
    long = [submit(server, "m", nightly(rows), calls=20_000).json()["id"] for rows in (3000, 3001)]

    def states():
        return [server.get(f"/v1/jobs/{job_id}") for job_id in long]

    eventually(lambda: all(job["batch"]["expected_end"] for job in states()))
    short = server.finish(submit(server, "m", nightly(5), calls=0))
    assert (short["batch"]["explained"], short["batch"]["expected_end"]) == (5, None)
    paused = states()
    assert all(job["batch"]["expected_end"] > job["batch"]["read_at"] for job in paused)
    assert "Expected end" in server.http.get(f"/jobs/{long[0]}").text
    done = [job["batch"]["explained"] for job in paused]
    eventually(lambda: all(job["batch"]["explained"] > rows for job, rows in zip(states(), done, strict=True)))
    assert max(job["attempts"] for job in states()) == 1
