"""Personal data can go, and leaves a tombstone."""

import hashlib
import json
import subprocess

import pytest

from tests.app.make_release_databases import file_of
from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from tests.support.records import unstored
from tests.support.samples import ROW
from treestill._tables import FileChunk
from treestill_service._batches import queries as batches
from treestill_service._batches.shapes import Tally
from treestill_service._governance import erasure_requests as request_erasure
from treestill_service._transport import ApiError

pytestmark = on_both_databases

WHY = {"reason": "Request 2291"}


def own_table(name):
    """A table that no other test has, since a purge takes a file from every version."""
    return samples.loan_table().assign(customer=f"customer-of-{name}").to_csv(index=False).encode()


def tombstone_at(response, code):
    problem(response, 410, code)
    return response.json()["tombstone"]


def stored_form(deployment, explanation):
    """Some bytes of a body as it is stored, since compression would hide its text from a search.

    Bodies of one row can compress alike for a stretch, so these are bytes that no other body has.
    """
    bodies = {own: bytes(body or b"") for own, body in deployment.query("SELECT id, packed FROM explanation_bodies")}
    packed, others = bodies.pop(explanation["id"]), b"".join(bodies.values())
    return next(part for start in range(100, len(packed) - 31) if (part := packed[start : start + 32]) not in others)


def on_disk(deployment, content):
    """Postgres reuses dead rows' space in its own time, so only SQLite's files can be searched.

    Another process reads them: closing such a file would drop the locks of the server in this one.
    """
    files = list((deployment.directory / "data").glob("treestill.db*"))
    wanted = content.encode() if isinstance(content, str) else content
    return bool(files) and wanted in subprocess.run(["cat", *files], capture_output=True).stdout


def test_erasing_a_prediction_keeps_to_one_model_and_covers_every_way_to_read_it(
    server, shared_deployment, loans, retrained, name
):
    secret = f"surname-of-{name}"
    request = {"json": {"instances": [ROW | {"surname": secret}], "prediction_ids": [name]}}
    keyed = {"url": f"/v1/models/{loans}/trees/1/explanations", "headers": {"Idempotency-Key": name}, **request}
    (first,) = server.http.post(**keyed).json()["explanations"]
    server.http.post(f"/v1/models/{retrained}/trees/1/explanations", **request)
    (bystander,) = server.explain(loans, [ROW], prediction_ids=[f"{name}-2"])
    for dry_run in (True, False):
        unclear = server.http.post("/v1/erasures", json={"prediction_id": name, "dry_run": dry_run, **WHY})
        problem(unclear, 409, "several_models")
        assert unclear.json()["models"] == [loans, retrained]
    other = server.post("/v1/erasures", prediction_id=name, model=retrained, **WHY)["tombstone"]
    assert server.post("/v1/erasures", prediction_id=name, dry_run=True, **WHY) == {
        "erased": 1,
        "held": 0,
        "tombstone": None,
    }
    stored = stored_form(shared_deployment, first)
    assert on_disk(shared_deployment, stored) == (shared_deployment.backend == "sqlite")

    erasure = server.post("/v1/erasures", prediction_id=name, **WHY)
    stone = erasure["tombstone"]
    assert (erasure["erased"], stone["reason"], stone["criteria"]) == (1, WHY["reason"], {"prediction_id": name})
    by_id = [f"/{first['id']}{suffix}" for suffix in ("", "/replay", "/bundle")]
    for path in (*by_id, f"?model={loans}&prediction_id={name}", f"/export?model={loans}&prediction_id={name}"):
        assert tombstone_at(server.http.get(f"/v1/explanations{path}"), "explanation_erased") == stone
    assert tombstone_at(server.http.post(**keyed), "explanation_erased") == stone
    hashes = f"SELECT request_sha256 FROM idempotency_keys WHERE first_id = '{first['id']}'"
    assert shared_deployment.query(hashes) == [(None,)]
    assert server.get("/v1/explanations", since=first["created_at"])["items"] == [bystander]
    assert stone in server.get("/v1/tombstones")["items"]
    assert not on_disk(shared_deployment, stored)
    assert server.post("/v1/erasures", prediction_id=name, **WHY) == {"erased": 0, "held": 0, "tombstone": None}

    later = server.explain(loans, [ROW], prediction_ids=[name])
    assert server.get("/v1/explanations", prediction_id=name) == {
        "items": later,
        "next": None,
        "tombstones": [other, stone],
    }


def test_erasing_by_age_keeps_the_newer_and_other_models(server, loans, name):
    server.distil(name)
    server.explain(name, samples.loan_rows(1200), black_box=False)
    (other,), (newer,) = server.explain(loans, [ROW]), server.explain(name, [ROW])
    assert server.post("/v1/erasures", before=newer["created_at"], model=name, **WHY)["erased"] == 1200
    assert server.get(f"/v1/models/{name}/explanations")["items"] == [newer]
    assert server.get(f"/v1/explanations/{other['id']}") == other
    assert server.post("/v1/erasures", id=other["id"], **WHY)["erased"] == 1


@pytest.mark.parametrize("body", [WHY, {"prediction_id": "x"}, {"prediction_id": "x", "reason": " "}])
def test_an_erasure_needs_a_subject_and_a_reason(server, body):
    problem(server.http.post("/v1/erasures", json=body), 422, "invalid_request")


def test_a_purged_table_goes_from_every_version_and_their_trees_still_serve(server, shared_deployment, client, name):
    table, path = own_table(name), f"/v1/models/{name}/trees"
    server.distil(name, data=table)
    client.wait(client.submit(name, samples.loan_model(debt_effect=1.0), base=1))
    failed = server.finish(server.submit(name, data=table, config={"target": "absent"}))
    assert server.http.get(f"{path}/2/tables/data").content == table

    purge = server.post(f"{path}/1/purge", **WHY)
    assert purge["versions"] == [f"{name}/1", f"{name}/2"]
    based = server.http.post(f"/v1/models/{name}/distillations", files={"base": (None, "2")})
    again = server.http.post(f"{path}/2/purge", json=WHY)
    for response in (server.http.get(f"{path}/2/tables/data"), server.http.get(f"{path}/1/diff/2"), based, again):
        assert tombstone_at(response, "table_purged") == purge["tombstone"]
    assert client.job(failed["id"]).error.code == "table_purged"
    assert shared_deployment.query(f"SELECT 1 FROM files WHERE sha256 = '{hashlib.sha256(table).hexdigest()}'") == []
    assert not on_disk(shared_deployment, f"customer-of-{name}")
    assert client.replay(server.explain(name, [ROW], 1)[0]["id"])["match"]

    assert server.distil(name, data=table)["version"] == 3
    assert client.diff(name, 3, 2)["rows_from"] == 3


def test_a_purge_does_not_name_its_model_to_another_that_had_the_table(server, name):
    for model in (name, f"other-{name}"):
        server.distil(model, data=own_table(name))
    purge = server.post(f"/v1/models/other-{name}/trees/1/purge", **WHY)
    response = server.http.get(f"/v1/models/{name}/trees/1/tables/data")
    assert (tombstone_at(response, "table_purged")["id"], "other-" in response.text) == (
        purge["tombstone"]["id"],
        False,
    )


def test_a_withdrawn_version_is_gone_and_its_number_is_not_used_again(server, shared_deployment, client, name):
    mistake, path = own_table(name), f"/v1/models/{name}/trees/2"
    server.distil(name)
    server.distil(name, data=mistake, promote="production")
    (made,) = server.explain(name, [ROW])
    problem(server.http.post(f"{path}/withdraw", json=WHY), 409, "version_in_use")
    problem(server.http.post(f"/v1/models/{name}/trees/latest/withdraw", json=WHY), 422, "invalid_request")
    client.set_alias(name, "production", 1)

    stone = server.post(f"{path}/withdraw", **WHY)["tombstone"]
    parts = ("", "/fidelity", "/model.onnx", "/tables/data", "/rules", "/gates", "/evaluations", "/diff/1")
    for gone in (*(path + part for part in parts), f"/v1/explanations/{made['id']}/replay"):
        assert tombstone_at(server.http.get(gone), "version_withdrawn") == stone
    for refused in (
        lambda: client.set_alias(name, "production", 2),
        lambda: client.explain(name, [ROW], "production", as_of=made["created_at"]),
        lambda: client.explain(name, [ROW], "latest", as_of=made["created_at"]),
    ):
        with pytest.raises(ApiError, match="withdrawn"):
            refused()
    assert not on_disk(shared_deployment, f"customer-of-{name}")
    assert client.explanation(made["id"]) == made
    assert [version.withdrawn for version in client.versions(name)] == [False, True]
    for as_of in (None, stone["created_at"]):
        (now,) = client.explain(name, [ROW], as_of=as_of)
        assert (now["version"], now["agrees"]) == (1, True)
    assert server.distil(name, data=mistake)["version"] == 3


def test_a_key_for_one_model_finds_and_erases_nothing_of_another(deployment):
    limits = {"everything": (), "cards": ("--model", "cards")}
    keys = {name: deployment.run("keys", "create", name, "--scope", "admin", *limit) for name, limit in limits.items()}
    server = deployment.host()

    def act_as(name):
        server.http.headers["Authorization"] = f"Bearer {keys[name].stdout.strip()}"

    act_as("everything")
    for model in ("loans", "cards"):
        server.distil(model)
        server.explain(model, [ROW, ROW], prediction_ids=["shared", model])
    server.post("/v1/erasures", prediction_id="loans", **WHY)

    act_as("cards")
    assert {made["model"] for made in server.get("/v1/explanations")["items"]} == {"cards"}
    assert len(server.http.get("/v1/explanations/export").text.splitlines()) == 2
    assert server.get("/v1/explanations", prediction_id="loans")["items"] == []
    problem(server.http.get("/v1/explanations?model=loans"), 403, "forbidden")
    problem(server.http.post("/v1/models/cards/trees/1/purge", json=WHY), 403, "forbidden")
    erasure = server.post("/v1/erasures", prediction_id="shared", **WHY)
    assert (erasure["erased"], erasure["tombstone"]["created_by"]) == (1, "cards")
    assert server.get("/v1/tombstones")["items"] == [erasure["tombstone"]]

    act_as("everything")
    assert [made["model"] for made in server.get("/v1/explanations", prediction_id="shared")["items"]] == ["loans"]


def test_a_failed_jobs_error_and_table_can_be_purged(server, shared_deployment, loans, name):
    person = f"Jane-of-{name}"
    table = samples.loan_csv() + f"{person},1\n".encode()
    failed = [server.finish(server.submit(model, data=table)) for model in (name, f"{name}-again")]
    assert on_disk(shared_deployment, person) == (shared_deployment.backend == "sqlite")

    purge = server.post(f"/v1/jobs/{failed[0]['id']}/purge", **WHY)
    assert purge["jobs"] == [job["id"] for job in failed]
    assert (purge["tombstone"]["kind"], purge["tombstone"]["criteria"]["job_id"]) == ("table", failed[0]["id"])
    assert [server.get(f"/v1/jobs/{job['id']}")["error"]["code"] for job in failed] == ["table_purged"] * 2
    assert server.post(f"/v1/jobs/{failed[0]['id']}/purge", **WHY) == purge
    told = server.post(f"/v1/jobs/{failed[1]['id']}/purge", **WHY)["tombstone"]
    assert (told["id"], told["model"], list(told["criteria"])) == (purge["tombstone"]["id"], None, ["sha256"])
    assert not on_disk(shared_deployment, person)
    assert shared_deployment.query(f"SELECT id FROM files WHERE sha256 = '{hashlib.sha256(table).hexdigest()}'") == []

    sound = server.get(f"/v1/models/{loans}/trees/1")["job_id"]
    problem(server.http.post(f"/v1/jobs/{sound}/purge", json=WHY), 409, "job_not_failed")
    bad_model = server.finish(server.submit(name, b"not a model"))
    server.post(f"/v1/jobs/{bad_model['id']}/purge", **WHY)
    assert server.http.get(f"/v1/models/{loans}/trees/1/tables/data").content == samples.loan_csv()


@pytest.mark.parametrize(
    ("last_row", "place"),
    [
        (b"Roe-4471,1", "Row 62:"),
        (b"30,Roe-4471,0.1,own,north", "row 62, column 'income'"),
        (b'30,"4,471",0.1,own,north', "row 62, column 'income'"),
        (b'30,"44,71",0.4471,own,north', "row 62, column 'income'"),
    ],
)
def test_a_jobs_error_gives_the_place_of_a_bad_cell_and_not_the_cell(server, name, last_row, place):
    detail = server.finish(server.submit(name, data=samples.loan_csv(60) + last_row + b"\n"))["error"]["detail"]
    assert place in detail and "71" not in detail


def test_a_new_database_is_its_owners_alone_in_a_directory_that_is_not(deployment):
    deployment.settings["data_dir"].mkdir(mode=0o755)
    deployment.host(workers=0)
    files = [file for file in deployment.settings["data_dir"].iterdir() if file.suffix != ".lock"]
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


@pytest.fixture
def idle(lasting_deployment, once):
    """A server with the models `m` and `n`, and no worker."""

    def start():
        deployment = lasting_deployment("idle")
        working = deployment.host()
        for model in "mn":
            working.distil(model, config={"algorithm": "cart", "stability_runs": 0, "proxy_rows": 0})
        working.kill()
        return deployment, deployment.host(workers=0)

    return once("idle", start)


def send(server, ids, model="m", **headers):
    form = {"options": json.dumps({"id_column": "id"})}
    return server.http.post(
        f"/v1/models/{model}/trees/1/batches", files={"data": file_of(ids)}, data=form, headers=headers
    )


def run(deployment, submission):
    working = deployment.host()
    job = working.finish(submission)
    working.kill()
    return job["status"], job["batch"]["explained"], [row["prediction_id"] for row in job["batch"]["first_rejections"]]


def has_upload(deployment, ids):
    sha256 = hashlib.sha256(file_of(ids)).hexdigest()
    return any(deployment.query(f"SELECT 1 FROM {table} WHERE sha256 = '{sha256}'") for table in ("files", "job_files"))


def test_an_id_goes_from_a_queued_batch_with_the_upload_and_does_not_come_back(idle, name):
    (deployment, server), ids = idle, ["first", name, "last", name]
    submission = send(server, ids, **{"Idempotency-Key": name})
    hold = server.post("/v1/holds", prediction_id=name, **WHY)
    problem(server.http.post("/v1/erasures", json={"prediction_id": name, **WHY}), 409, "on_hold")
    server.post(f"/v1/holds/{hold['id']}/release")

    erasure = server.post("/v1/erasures", prediction_id=name, **WHY)
    assert (erasure["erased"], erasure["waiting_rows"], "unread_batches" in erasure) == (0, 2, False)
    [(part,)] = deployment.query("SELECT content FROM batch_parts")
    assert [bool(row.values) for row in FileChunk.from_bytes(part).rows()] == [True, False, True, False]
    assert not has_upload(deployment, ids) and not on_disk(deployment, file_of(ids).splitlines()[2])
    assert tombstone_at(send(server, ids, **{"Idempotency-Key": name}), "explanation_erased") == erasure["tombstone"]

    assert run(deployment, submission) == ("succeeded", 2, [name, name])
    assert server.get("/v1/explanations", prediction_id=name)["items"] == []
    assert run(deployment, send(server, [name])) == ("succeeded", 1, [])


def test_a_file_that_is_still_being_read_drops_the_id_later(idle, name, monkeypatch):
    monkeypatch.setattr(request_erasure, "_READING_SECONDS", 0)
    monkeypatch.setattr(request_erasure, "_read", lambda *_: None)
    (deployment, server), ids = idle, [name, "other"]
    submission = send(server, ids)
    assert server.post("/v1/erasures", prediction_id=name, **WHY)["unread_batches"] == [submission.json()["id"]]
    assert run(deployment, submission) == ("succeeded", 1, [name])
    assert not has_upload(deployment, ids)


def test_a_part_that_a_worker_has_in_hand_is_not_stored_with_an_erased_id(idle, name):
    deployment, server = idle
    submission = send(server, [name, "other"])
    (made,) = server.explain("n", [ROW], prediction_ids=[name], black_box=False)
    problem(server.http.post("/v1/erasures", json={"prediction_id": name, **WHY}), 409, "several_models")
    with deployment.database() as database:
        part = batches.claim_part(database, submission.json()["id"], unclaimed=True)
        recorder, records = unstored(server, "m", [name])
        server.post("/v1/erasures", prediction_id=name, model="m", **WHY)
        result = batches.PartResult(
            recorder=recorder, records=records, row_numbers=[2], rejections=[], tally=Tally(explained=1)
        )
        batches.store_part(database, submission.json()["id"], part.position, result, None)
    assert run(deployment, submission) == ("succeeded", 1, [name])
    assert server.get("/v1/explanations", prediction_id=name)["items"] == [made]


def test_an_ended_batch_leaves_neither_its_upload_nor_a_hash_of_it(idle, name):
    deployment, server = idle
    run(deployment, finished := send(server, [name], **{"Idempotency-Key": name}))
    assert not has_upload(deployment, [name])
    server.post(f"/v1/jobs/{send(server, [name, 'other']).json()['id']}/cancel")
    assert server.post("/v1/erasures", prediction_id=name, **WHY)["erased"] == 1
    assert not has_upload(deployment, [name, "other"])
    hashes = f"SELECT request_sha256 FROM idempotency_keys WHERE first_id = '{finished.json()['id']}'"
    assert deployment.query(hashes) == [(None,)]
