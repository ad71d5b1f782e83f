"""Compressed bodies."""

import hashlib
import json
from importlib.resources import files
from random import Random

from tests.journal.test_sealing import audit
from tests.support import samples
from tests.support.marks import on_both_databases
from treestill_service._explanations.queries.stored import replacements
from treestill_service._platform.database.bodies import unpacked


def test_the_dictionary_that_stored_bodies_need_has_not_changed():
    phrases = (files("treestill_service._platform.database") / "body_phrases.txt").read_bytes()
    assert hashlib.sha256(phrases).hexdigest() == "64a7b5c97196830af5f1f644f419ac220902c6c14eaf1ef6d36d6a071052cd28"
    frame = bytes.fromhex("28b52ffd20304d0000000200a72a80e61540")
    assert unpacked(frame) == '"reason_codes_sha256":null,"needs_review":false}'


@on_both_databases
def test_a_body_is_stored_in_a_fraction_of_its_size_and_comes_back_as_it_was_sent(server, shared_deployment, loans):
    rows = {"instances": [samples.ROW | {"note": "年\0\n"}]}
    answer = server.http.post(f"/v1/models/{loans}/trees/1/explanations", json=rows)
    explanation_id = answer.json()["explanations"][0]["id"]
    stored = server.http.get(f"/v1/explanations/{explanation_id}").content
    assert answer.content == b'{"explanations":[' + stored + b"]}"
    [(size,)] = shared_deployment.query(f"SELECT length(packed) FROM explanation_bodies WHERE id = '{explanation_id}'")
    assert size < len(stored) / 3


@on_both_databases
def test_a_superseded_record_is_found_under_any_prediction_id(server, loans, name):
    rows = [samples.ROW, samples.ROW | {"age": 52}]  # A copy of the first would be superseded with it.
    first, other = server.explain(loans, rows, prediction_ids=[name] * 2, calls=0)
    [second] = server.explain(loans, [samples.ROW], supersedes=[first["id"]], metadata=[{"supersedes": other["id"]}])
    with server.runtime.database.read() as connection:
        assert replacements(connection, [first["id"], other["id"]]) == {first["id"]: second["id"]}


@on_both_databases
def test_a_withdrawal_keeps_the_bytes_of_what_the_version_explained(deployment):
    server = deployment.host()
    server.distil("loans")
    made = server.explain("loans", [samples.ROW, samples.ROW | {"home": "boat", "debt": None}])
    before = [server.http.get(f"/v1/explanations/{one['id']}").content for one in made]
    server.post("/v1/models/loans/trees/1/withdraw", reason="Wrong")
    assert deployment.query("SELECT count(*) FROM wordings") == [(0,)]
    assert [server.http.get(f"/v1/explanations/{one['id']}").content for one in made] == before
    assert audit(deployment, server.http.get("/v1/journal/key").text) == 0


@on_both_databases
def test_any_row_is_worded_again_as_it_was_sent_however_large_the_request(server, loans, name):
    random = Random(0)
    odd = {
        "age": [None, "41", 2**40, -0.0, 37.0],
        "income": [1e-7, 1e16, "52.50", 0.1 + 0.2, 3],
        "home": ["boat", "年", 'a"\\b', None, "own"],
    }
    rows = [
        row | {key: random.choice(odd[key]) for key in odd if random.random() < 0.2} for row in samples.loan_rows(520)
    ]
    rows = [dict(random.sample([*row.items()], len(row))) for row in rows]
    labels = [random.choice([None, {}, {"a": [1.5e-9, {"é": 2**63}]}]) for _ in rows]
    request = {"instances": rows, "metadata": labels, "prediction_ids": [name] * len(rows), "black_box": False}
    path = f"/v1/models/{loans}/trees/1/explanations"
    answer, again = (server.http.post(path, json=request, headers={"Idempotency-Key": name}) for _ in "12")
    made = answer.json()["explanations"]
    assert (again.content, int(answer.headers["content-length"])) == (answer.content, len(answer.content))
    assert [(json.dumps(one["instance"]), one["metadata"]) for one in made] == [
        *zip(map(json.dumps, rows), labels, strict=True)
    ]
    for one in random.sample(made, 20):
        assert server.http.get(f"/v1/explanations/{one['id']}").content in answer.content
        assert server.get(f"/v1/explanations/{one['id']}/replay")["mismatches"] == []
