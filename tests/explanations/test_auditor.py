"""An auditor asks about one prediction, two years later."""

import csv
import hashlib
import io
import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases, on_sqlite
from tests.support.samples import ROW
from treestill_service._explanations.queries.lookup import Search
from treestill_service._platform.access.principals import Grant, Principal
from treestill_service._platform.database.tables import explanations
from treestill_service._transport import ApiError
from treestill_service.client import Client

pytestmark = on_both_databases


def test_the_auditors_workflow(deployment, tmp_path):
    keys = {
        name: deployment.run("keys", "create", name, "--scope", scope).stdout.strip()
        for name, scope in {"release": "admin", "auditor": "read,explain"}.items()
    }
    server = deployment.host()
    with Client(server.url, keys["release"]) as release:
        files = samples.loan_model(), samples.loan_csv()
        release.wait(release.submit("loans", *files, config=samples.QUICK, promote="production"))
        (made,) = release.explain("loans", [ROW], "production", prediction_ids=["loan-1"], production_scores=[0.01])
        then = datetime.now(UTC)
        newer = samples.loan_model(debt_effect=-3.0)
        release.wait(release.submit("loans", newer, base="production", promote="production"))
    server.kill()
    server = deployment.host()

    with Client(server.url, keys["auditor"]) as auditor:
        assert list(auditor.find_explanations(prediction_id="loan-1")) == [made]
        assert (made["created_by"], made["version"], made["production"]["matches"]) == ("release", 1, False)
        live = auditor.alias("loans", "production", as_of=then)
        assert (live.version, live.created_by, auditor.alias("loans", "production").version) == (1, "release", 2)

        assert list(auditor.find_explanations(prediction_id="loan-2")) == []
        (late,) = auditor.explain("loans", [ROW], "production", prediction_ids=["loan-2"], as_of=then)
        assert (late["version"], late["retrospective"], late["created_by"]) == (1, True, "auditor")
        assert (datetime.fromisoformat(late["as_of"]), late["alias"]) == (then, "production")
        assert late["contributions"] == made["contributions"]
        assert "retrospective" not in made

        for explanation in (made, late):
            replay = auditor.replay(explanation["id"])
            assert (replay["match"], replay["note"]) == (True, "The black box was run again too.")
        bundle = auditor.bundle(made["id"])
    server.http.headers["Authorization"] = f"Bearer {keys['auditor']}"
    model = server.http.get("/v1/models/loans/trees/1/model.onnx").content
    assert (model, hashlib.sha256(model).hexdigest()) == (files[0], made["model_sha256"])
    problem(server.http.post("/v1/erasures", json={"prediction_id": "loan-1", "reason": "No"}), 403, "forbidden")
    server.kill()

    file = tmp_path / "bundle.json"
    file.write_text(json.dumps(bundle, indent=4), "utf-8-sig")
    verified = deployment.run("verify", file)
    assert (verified.returncode, "consistency, not origin" in verified.stdout) == (0, True)
    bundle["explanation"]["contributions"][0]["effect"][0] += 0.1
    file.write_text(json.dumps(bundle))
    refuted = deployment.run("verify", file)
    assert (refuted.returncode, "contributions.0.effect.0" in refuted.stdout) == (1, True)
    file.write_text(json.dumps(made))
    refused = deployment.run("verify", file)
    assert (refused.returncode, "not an explanation bundle" in refused.stderr) == (2, True)


def test_look_up_by_id_model_version_and_time(server, loans, retrained, name):
    made = [
        server.explain(model, [ROW], ref, prediction_ids=[name])[0]
        for model, ref in ((loans, 1), (retrained, 1), (retrained, 2))
    ]

    def found(path="/v1/explanations", **filters):
        return server.get(path, prediction_id=name, **filters)["items"]

    assert found() == made
    assert found(f"/v1/models/{retrained}/explanations") == found(model=retrained) == made[1:]
    assert found(model=retrained, version=2) == made[2:]
    assert found(since=made[1]["created_at"]) == made[1:]
    assert found(until=made[1]["created_at"]) == made[:1]
    assert found(since="2001-01-01", until="2999-01-01") == made
    unescaped = made[1]["created_at"].replace("Z", "+00:00")
    assert server.get(f"/v1/explanations?prediction_id={name}&since={unescaped}")["items"] == made[1:]
    first = server.get("/v1/explanations", prediction_id=name, limit=2)
    assert server.get(first["next"]) == {"items": made[2:], "next": None}


@on_sqlite
def test_a_look_up_by_prediction_id_uses_its_index_whatever_else_is_asked(deployment):
    deployment.run("migrate")
    search = Search(
        principal=Principal(name="reader", grants=(Grant(frozenset(["read"]), frozenset(["loans"])),)),
        prediction_id="loan-1",
        model="loans",
        version=1,
    )
    query = search._query().order_by(explanations.c.id).compile(compile_kwargs={"literal_binds": True})
    assert "(prediction_id=?)" in deployment.query(f"EXPLAIN QUERY PLAN {query}")[0].detail


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("predictionid=1", "Unknown parameter 'predictionid'"),
        ("prediction_id=1&prediction_id=2", "twice"),
        ("prediction_id=", "prediction_id"),
        ("since=2026-03-01T09:30:00", "with its zone"),
        ("until=yesterday", "with its zone"),
        ("since=0001-01-01T00:00:00%2B23:00", "with its zone"),
    ],
)
def test_a_filter_is_never_ignored_or_guessed_at(server, query, words):
    for path in ("/v1/explanations", "/v1/explanations/export"):
        assert words in problem(server.http.get(f"{path}?{query}"), 422, "invalid_request")


def test_exports_hold_every_stored_answer(server, name):
    server.distil(name)
    ids = ["=1+1", 'two\nlines, "quoted"', *map(str, range(1100))]
    made = server.explain(name, samples.loan_rows(len(ids)), prediction_ids=ids)
    lines = server.http.get(f"/v1/models/{name}/explanations/export").text.splitlines()
    assert list(map(json.loads, lines)) == made

    table = server.http.get("/v1/explanations/export", params={"model": name, "format": "csv"})
    rows = list(csv.DictReader(io.StringIO(table.text, newline="")))
    assert [row["prediction_id"] for row in rows] == ["'=1+1", *ids[1:]]
    for column in ("instance", "reasons", "contributions"):
        assert [json.loads(row[column]) for row in rows] == [explanation[column] for explanation in made]
    assert [row["black_box_label"] for row in rows] == [explanation["black_box"]["label"] for explanation in made]


def test_a_retry_with_the_same_key_stores_nothing_twice(server, client, retrained, name):
    client.set_alias(retrained, name, 1)

    def send(body):
        path = f"/v1/models/{retrained}/trees/{name}/explanations"
        return server.http.post(path, json=body, headers={"Idempotency-Key": name})

    body = {"instances": [ROW, ROW], "prediction_ids": [name, name]}
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(send, [body] * 8))
    client.set_alias(retrained, name, 2)
    answers.append(send(dict(reversed(body.items()))))
    assert len({answer.content for answer in answers}) == 1
    assert list(client.find_explanations(prediction_id=name)) == answers[0].json()["explanations"]
    problem(send(body | {"black_box": False}), 422, "idempotency_key_reused")


def test_a_refused_request_does_not_use_up_its_key(client, loans, name):
    with pytest.raises(ApiError, match="absent"):
        client.explain(loans, [{"age": 30}], idempotency_key=name)
    assert len(client.explain(loans, [ROW], idempotency_key=name)) == 1


def test_as_of_never_falls_back_on_todays_version(server, client, retrained, name):
    first = client.version(retrained, 1).created_at
    client.set_alias(retrained, name, 2)
    assert client.explain(retrained, [ROW], as_of=first)[0]["version"] == 1
    in_query = server.http.post(
        f"/v1/models/{retrained}/trees/latest/explanations",
        params={"as_of": first.isoformat()},
        json={"instances": [ROW]},
    )
    assert in_query.json()["explanations"][0]["version"] == 1
    for ref, as_of, words in [
        (name, first, "pointed to no version"),
        ("latest", "2001-01-01", "had no version"),
        (1, first, "Put the alias in the path"),
        (name, "2999-01-01", "future"),
    ]:
        with pytest.raises(ApiError, match=words):
            client.explain(retrained, [ROW], ref, as_of=as_of)


def test_reasons_for_a_class_and_a_production_score_replay(client, loans):
    score = 1 / (1 + math.exp(-samples.loan_score(ROW)))
    (made,) = client.explain(loans, [ROW], reasons_for="repaid", production_scores=[score])
    assert (made["reasons_for"], made["production"]["matches"]) == ("repaid", True)
    assert client.replay(made["id"])["match"]


@pytest.mark.parametrize("field", ["leaf", "prediction_id", "model_sha256"])
def test_a_replay_finds_a_body_that_was_replaced(server, shared_deployment, client, loans, field):
    (made,) = server.explain(loans, [ROW], prediction_ids=["replaced"])
    altered = json.dumps(made | {field: 99}).replace("'", "''").replace("%", "")
    shared_deployment.query(f"DELETE FROM explanation_bodies WHERE id = '{made['id']}'")
    shared_deployment.query(f"INSERT INTO explanation_bodies (id, body) VALUES ('{made['id']}', '{altered}')")
    replay = client.replay(made["id"])
    shared_deployment.query(f"DELETE FROM explanation_bodies WHERE id = '{made['id']}'")
    assert (replay["match"], [entry["field"] for entry in replay["mismatches"]]) == (False, [field])


def test_kserve_takes_objects_and_lists_and_stores_its_answers(server, client, retrained):
    order = [feature["name"] for feature in client.version(retrained).tree["features"]]
    answer = server.post(f"/v1/models/{retrained}:explain", instances=[ROW, [ROW[name] for name in order]])
    assert answer["predictions"] == ["repaid", "repaid"]
    assert [(made["instance"], made["version"]) for made in answer["explanations"]] == [(ROW, 2)] * 2
    assert client.explanation(answer["explanations"][1]["id"]) == answer["explanations"][1]
    assert server.post(f"/v1/models/{retrained}:explain?ref=1", instances=[ROW])["predictions"] == ["default"]
    problem(server.http.post(f"/v1/models/{retrained}:explain", json={"instances": [[1]]}), 422, "invalid_data")
