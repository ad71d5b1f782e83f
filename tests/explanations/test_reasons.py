"""Attributions, reason codes and counterfactuals through the service."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.attribute import test_ensembles as ensembles
from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from treestill import distill
from treestill._evidence.bundle import verify_bundle
from treestill_service.client import Client

ROW = samples.ROW | {"debt": 0.9, "income": 60}
WAYS_OUT = {"target": "repaid", "mutable": {"debt": {}, "income": {}, "age": {}}}
CODES = [
    {"code": "MONEY", "columns": ["income", "debt"], "text": "Money", "text_high": "Debt is <high>"},
    {"code": "AGE", "columns": ["age"], "text": "Age", "disclose": False},
]


def test_the_service_answers_as_the_library_does_and_replays_it(server, client, loans, name, tmp_path):
    (tmp_path / "loans.csv").write_bytes(samples.loan_csv())
    asked = {"calls": 300, "counterfactuals": WAYS_OUT}
    [own] = distill(samples.loan_model(), tmp_path / "loans.csv", **samples.QUICK).explain([ROW], **asked)
    [served] = client.explain(loans, [ROW], prediction_ids=[name], **asked)
    assert {field: served[field] for field in own} == own
    assert (served["format"], len(served["counterfactuals"]) > 0) == (3, True)
    [kserve] = server.post(f"/v1/models/{loans}:explain", instances=[list(ROW.values())], calls=300)["explanations"]
    assert kserve["attributions"] == served["attributions"]

    replay = client.replay(served["id"])
    assert (replay["mismatches"], {"attributions", "counterfactuals"} <= set(replay["checked"])) == ([], True)
    offline = verify_bundle(client.bundle(served["id"]))
    assert (offline["mismatches"], "attributions" in offline["checked"]) == ([], False)
    assert "taken as given" in offline["note"]
    [exported] = csv.DictReader(
        io.StringIO(server.http.get(f"/v1/explanations/export?format=csv&prediction_id={name}").text)
    )
    assert json.loads(exported["attributions"]) == served["attributions"]


def test_a_replay_finds_attributions_that_still_add_up_but_were_moved(shared_deployment, client, loans):
    [made] = client.explain(loans, [ROW], calls=100)
    *_, third, last = made["attributions"]["effects"]
    third["error"], last["error"] = [0.0, 0.0], [0.5, 0.5]
    shared_deployment.query(f"DELETE FROM explanation_bodies WHERE id = '{made['id']}'")
    with shared_deployment.database() as database, database.write() as connection:
        connection.exec_driver_sql(
            "INSERT INTO explanation_bodies (id, body) VALUES (?, ?)", (made["id"], json.dumps(made))
        )
    assert f"attributions.effects.{last['feature']}" in [
        fault["field"] for fault in client.replay(made["id"])["mismatches"]
    ]


@on_both_databases
def test_reason_codes_change_without_a_version_and_leave_old_records_alone(server, client, name):
    server.distil(name)
    path = f"/v1/models/{name}/reason-codes"
    problem(server.http.get(path), 404, "reason_codes_not_found")
    [plain] = client.explain(name, [ROW])
    assert [code["code"] for code in plain["reason_codes"]] == plain["reason_features"]
    assert (plain["reason_codes_sha256"], plain["needs_review"], "age" in plain["reason_features"]) == (
        None,
        False,
        True,
    )

    first = client.set_reason_codes(name, CODES)
    [coded] = client.explain(name, [ROW])
    effects = {entry["feature"]: entry["effect"][1] for entry in coded["attributions"]["effects"]}
    money, home = coded["reason_codes"]
    assert (money["code"], money["text"], money["direction"], money["certain"]) == (
        "MONEY",
        "Debt is <high>",
        "raises",
        True,
    )
    assert money["effect"] == pytest.approx(effects["income"] + effects["debt"])
    assert (home["rank"], home["code"], home["columns"]) == (2, "home", ["home"])
    assert (coded["needs_review"], coded["reason_codes_sha256"]) == (True, first.sha256)
    assert not any(reason.startswith("age") for reason in coded["reasons"])
    assert "Debt is &lt;high&gt;" in server.http.get(f"/explanations/{coded['id']}").text

    assert client.set_reason_codes(name, CODES) == first
    second = client.set_reason_codes(name, CODES[:1])
    assert client.explain(name, [ROW])[0]["needs_review"] is False
    assert [table["sha256"] for table in server.get(f"{path}/history")["items"]] == [first.sha256, second.sha256]
    assert (client.reason_codes(name), client.reason_codes(name, sha256=first.sha256)) == (second, first)
    for made in (plain, coded):
        assert client.replay(made["id"])["mismatches"] == verify_bundle(client.bundle(made["id"]))["mismatches"] == []

    unknown = {"codes": [{"code": "X", "columns": ["incme"], "text": "x"}]}
    assert "nearest name is 'income'" in problem(server.http.put(path, json=unknown), 422, "invalid_config")
    assert "twice" in problem(
        server.http.put(path, json={"codes": [*CODES, CODES[0] | {"code": "X"}]}), 422, "invalid_request"
    )
    assert client.reason_codes(name) == second


@on_both_databases
def test_after_a_purge_the_proxy_answers_alone_on_every_server(deployment):
    server, other = deployment.host(), deployment.host(workers=0)
    server.distil("loans")
    before, elsewhere = (one.explain("loans", [ROW], calls=200)[0] for one in (server, other))
    assert before["attributions"] == elsewhere["attributions"]
    assert before["attributions"]["calls"] > 0

    server.post("/v1/models/loans/trees/1/purge", reason="Retention")
    assert deployment.query("SELECT kind FROM artefact_bodies ORDER BY kind") == [("histograms",), ("proxy",)]
    [after] = other.explain("loans", [ROW], calls=200, counterfactuals=WAYS_OUT)
    assert (after["attributions"]["calls"], bool(after["counterfactuals"])) == (0, True)
    assert any("purged" in warning for warning in after["warnings"])
    replays = [other.get(f"/v1/explanations/{made['id']}/replay") for made in (before, after)]
    assert [(replay["match"], "attributions" in replay["checked"]) for replay in replays] == [
        (True, False),
        (True, True),
    ]


def test_too_much_work_is_refused_at_once_and_the_client_splits_it(shared_deployment, loans, name):
    server = shared_deployment.host(workers=0, max_request_calls=1000, cached_proxy_bytes=1)
    rows, ids = [*samples.loan_rows(11), ROW | {"income": 10**6}], [f"{name}-{at}" for at in range(12)]
    refused = server.http.post(
        f"/v1/models/{loans}/trees/1/explanations",
        json={"instances": rows[:11], "prediction_ids": ids[:11], "calls": 200},
    )
    assert "/batches" in problem(refused, 413, "limit_exceeded")
    assert (refused.json()["most_instances"], server.get("/v1/explanations", prediction_id=ids[0])["items"]) == (5, [])
    with Client(server.url) as client:
        made, again = (client.explain(loans, rows, prediction_ids=ids, calls=200, idempotency_key=name) for _ in "12")
    assert ([one["prediction_id"] for one in made], again) == (ids, made)
    assert [one["attributions"] for one in made] == [
        server.explain(loans, [row], calls=200)[0]["attributions"] for row in rows
    ]
    server.kill()


def test_calls_that_carry_a_long_text_count_as_many(server, loans):
    request = {"instances": [ROW | {"home": "x" * 100_000}] * 30}
    refused = server.http.post(f"/v1/models/{loans}/trees/1/explanations", json=request)
    assert "a text of 100,000 characters" in problem(refused, 413, "limit_exceeded")
    assert 1 <= refused.json()["most_instances"] < 30


def test_a_large_request_lets_single_rows_by(server, loans):
    server.explain(loans, [ROW])
    with ThreadPoolExecutor(1) as threads:
        large, passed = threads.submit(server.explain, loans, samples.loan_rows(60), calls=20_000), 0
        while not large.done():
            passed += server.explain(loans, [ROW], calls=20)[0]["attributions"]["calls"] > 0
    assert passed > 3 and all(one["attributions"]["calls"] > 19_000 for one in large.result())


def test_a_table_says_what_it_is_worded_for(server, client, name):
    server.distil(name)
    refused = server.http.put(f"/v1/models/{name}/reason-codes", json={"codes": CODES, "worded_for": "denied"})
    problem(refused, 422, "invalid_config")
    texts = []
    for worded_for in ("default", "repaid"):
        assert client.set_reason_codes(name, CODES[:1], worded_for=worded_for).worded_for == worded_for
        [made] = client.explain(name, [ROW], reasons_for="default")
        texts += [code["text"] for code in made["reason_codes"] if code["code"] == "MONEY"]
        assert client.replay(made["id"])["match"] and verify_bundle(client.bundle(made["id"]))["match"]
    assert texts[0] == "Debt is <high>" and texts[1].endswith("raises the probability of 'default'")


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"calls": 10**6}, "65536"),
        ({"counterfactuals": WAYS_OUT | {"target": "approved"}}, "no class 'approved'"),
        ({"counterfactuals": WAYS_OUT | {"mutable": {"salary": {}}}}, "'salary' is not a feature"),
        ({"counterfactuals": WAYS_OUT, "black_box": False}, "confirmed on the black box"),
        ({"counterfactuals": WAYS_OUT, "instances": [ROW] * 101, "prediction_ids": None}, "100 instances"),
    ],
)
def test_a_bad_request_names_its_cause_and_stores_nothing(server, loans, name, asked, words):
    body = {"instances": [ROW], "prediction_ids": [name]} | asked
    assert words in problem(
        server.http.post(f"/v1/models/{loans}/trees/1/explanations", json=body), 422, "invalid_request"
    )
    assert server.get("/v1/explanations", prediction_id=name)["items"] == []


def test_a_version_without_a_proxy_keeps_the_trees_reasons(server, client, name):
    server.distil(name, config=samples.QUICK | {"proxy_rows": 0})
    [made] = client.explain(name, [ROW], calls=100)
    assert (made["attributions"], made["reason_codes"], client.replay(made["id"])["match"]) == (None, [], True)
    assert "raises the log-odds of class 'default'" in made["reasons"][0]
    assert "These are the tree’s reasons" in server.http.get(f"/explanations/{made['id']}").text
    refused = server.http.post(
        f"/v1/models/{name}/trees/1/explanations", json={"instances": [ROW], "counterfactuals": WAYS_OUT}
    )
    assert "Distil the model again" in problem(refused, 422, "invalid_request")


def test_the_command_sets_codes_and_prints_reasons(server, treestill, name, tmp_path):
    server.distil(name)
    (tmp_path / "codes.json").write_text(json.dumps({"codes": CODES}))
    (tmp_path / "ways.json").write_text(json.dumps(WAYS_OUT))
    assert "MONEY" in treestill("reason-codes", name, "--set", tmp_path / "codes.json").stdout
    pairs = [f"{feature}={value}" for feature, value in ROW.items()]
    shown = treestill("explain", name, *pairs, "--calls", 100, "--counterfactuals", tmp_path / "ways.json").stdout
    for words in (
        "1. MONEY: Debt is <high>",
        "NEEDS REVIEW",
        "Change age from 37 to 40",
        "95% margin",
        "calls to the black box",
    ):
        assert words in shown


@pytest.mark.parametrize(("kind", "method", "purged"), [("boosted", "exact", "exact"), ("binary", "sampled", "proxy")])
def test_read_trees_are_served_replayed_and_outlast_a_purge(server, client, name, kind, method, purged):
    table = ensembles.REFERENCE.assign(owner=name).to_csv(index=False).encode()
    server.distil(name, ensembles.exported(kind), table, config=ensembles.QUICK)
    rows = json.loads(ensembles.NEW.to_json(orient="records"))
    before, unasked = (client.explain(name, rows, 1, black_box=asks) for asks in (True, False))
    assert [one["attributions"]["method"] for one in (*before, *unasked)] == [method] * 8
    assert all(client.replay(one["id"])["match"] for one in (*before, *unasked))
    assert "attributions" in client.replay(before[0]["id"])["checked"]

    server.post(f"/v1/models/{name}/trees/1/purge", reason="Retention")
    after = client.explain(name, rows, 1)
    assert [one["attributions"]["method"] for one in after] == [purged] * 4
    assert (after[0]["attributions"] == before[0]["attributions"]) == (purged == "exact")
    assert all(client.replay(one["id"])["match"] for one in (*before, *after))
