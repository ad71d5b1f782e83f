"""Compressed bodies."""

import hashlib
from importlib.resources import files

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
    first, other = server.explain(loans, [samples.ROW] * 2, prediction_ids=[name] * 2, calls=0)
    [second] = server.explain(loans, [samples.ROW], supersedes=[first["id"]], metadata=[{"supersedes": other["id"]}])
    with server.runtime.database.read() as connection:
        assert replacements(connection, [first["id"], other["id"]]) == {first["id"]: second["id"]}
