"""What must not get past a gate, a policy, a withdrawal, a cursor or a clock that steps back."""

import contextlib
import gzip
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from unittest import mock

import psycopg
import pytest

from tests.app.make_release_databases import RELEASES
from tests.app.test_releases import restore
from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases, on_postgres
from tests.support.records import unstored
from tests.support.samples import QUICK, ROW
from treestill_service._explanations.queries.storing import Request, insert_sealed, store_requests
from treestill_service._governance.queries import deletion
from treestill_service._platform import ids
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import find_version

pytestmark = on_both_databases

SMALL = QUICK | {"proxy_rows": 0}
PASSES, FAILS = ([{"metric": "holdout.r2", "min": least}] for least in (-1, 2))


@pytest.fixture
def model(server, name):
    """The path of a model of the test's own, whose version 2 is worse than its version 1."""
    for leaves in (4, 1):
        server.distil(name, config=SMALL | {"max_leaves": leaves})
    return f"/v1/models/{name}"


def clock_set_back(minutes=2):
    class Late(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(minutes=minutes)

    return mock.patch.object(ids, "datetime", Late)


def listed(server, path):
    items = []
    while path:
        page = server.get(path)
        items, path = [*items, *page["items"]], page["next"]
    return items


def test_a_relative_check_counts_only_against_the_version_that_the_alias_would_leave(server, client, model, name):
    checks = [{"metric": "holdout.r2", "max_drop": 0.001}]
    client.set_alias_policy(name, "production", require_gate=True, gate={"checks": checks})

    def promotes(version, **baseline):
        passed = server.post(f"{model}/trees/{version}/gates", checks=checks, **baseline)["passed"]
        return passed, server.http.put(f"{model}/aliases/production", json={"version": version}).status_code

    assert promotes(1) == (True, 200)
    assert [promotes(2), promotes(2, baseline=2), promotes(2, baseline=1)] == [(True, 409), (True, 409), (False, 409)]
    assert promotes(2) == (True, 409)
    job = server.distil(
        name, config=SMALL | {"max_leaves": 1}, gate={"checks": checks}, promote="production", baseline=2
    )
    assert job["promotion"]["status"] == "blocked"
    client.set_alias(name, "production", 2, waiver="Urgent")
    assert [promotes(1), promotes(1, baseline="production")] == [(True, 409), (True, 200)]


def test_an_easier_gate_does_not_meet_a_policy_that_names_none(server, client, model, name):
    client.set_alias_policy(name, "production", require_gate=True)
    size, rmse = {"metric": "holdout.n", "min": 1}, {"metric": "holdout.rmse", "max": 9}

    def objection(version, *gates):
        for checks in gates:
            server.post(f"{model}/trees/{version}/gates", checks=checks)
        return server.http.put(f"{model}/aliases/production", json={"version": version}).json().get("detail")

    assert objection(1, [{"metric": "drift.drifted", "max": 0}], [*PASSES, rmse]) is None
    assert objection(1, [size]) is None  # A run after the move does not lower the bar.
    assert objection(2, [size]).count("holdout.r2 min -1, holdout.rmse max 9") == 1
    assert "holdout.rmse max 9 (pass a gate that has these" in objection(2, [*PASSES, rmse | {"max": 10}])
    assert "holdout.rmse max 9" in objection(2, [*PASSES, rmse | {"level": "warn"}])
    assert "holdout.rmse max 9" in objection(2, [*PASSES, rmse], PASSES)
    assert objection(2, [*PASSES, rmse | {"max": 8}]) is None

    assert "holdout.r2 min 2" in objection(1, FAILS, [*PASSES, rmse | {"max": 8}])
    client.set_alias(name, "production", 1, waiver="A fair gate")
    assert objection(2) is None  # What a waiver passed over is no bar to going back.
    client.set_alias_policy(name, "production", require_gate=True, gate={"checks": [size]})
    assert objection(1, [size]) is None


def test_a_job_does_not_promote_a_version_that_has_been_rejected(server, name):
    server.distil(name, config=SMALL)
    server.post(f"/v1/models/{name}/trees/1/approvals", decision="rejected")
    assert server.distil(name, config=SMALL, promote="production")["promotion"]["status"] == "blocked"


def test_a_clock_that_steps_back_does_not_change_what_is_last(server, client, model, name):
    client.set_alias_policy(name, "production", require_gate=True)

    def act(checks, seed, age):
        return [
            server.post(f"{model}/trees/1/gates", checks=checks)["id"],
            client.evaluate(name, samples.loan_csv(60, seed=seed), 1)["id"],
            client.explain(name, [ROW | {"age": age}], 1, prediction_ids=[name])[0]["id"],
            client.hold("Dispute", model=name).id,
            server.distil(name, config=SMALL)["id"],
        ]

    first = act(PASSES, 1, 30)
    with clock_set_back():
        second = act(FAILS, 2, 40)

    problem(server.http.put(f"{model}/aliases/production", json={"version": 1}), 409, "policy_not_met")
    assert "Failed its gate" in next(client.versions(name)).concerns
    paths = [f"{model}/trees/1/gates?", f"{model}/trees/1/evaluations?", f"/v1/explanations?prediction_id={name}&"]
    lists = [listed(server, f"{path}limit=1") for path in (*paths, "/v1/holds?")]
    lists.append(listed(server, f"/v1/jobs?model={name}&limit=1")[::-1])
    assert [[item["id"] for item in items[-2:]] for items in lists] == [*map(list, zip(first, second, strict=True))]
    (again,) = client.explain(name, [ROW | {"age": 30}], 1, prediction_ids=[name])
    assert any(second[2] in warning for warning in again["warnings"])


def test_an_earlier_releases_evaluations_are_put_in_the_order_they_were_stored(deployment):
    restore(deployment, gzip.decompress((RELEASES / "0.2.0" / f"{deployment.backend}.gz").read_bytes()))
    for made in ("x2", "x1"):
        deployment.query(
            f"INSERT INTO evaluations SELECT '{made}', id, '', '{{}}', created_at, NULL FROM versions LIMIT 1"
        )
    assert deployment.run("migrate").returncode == 0
    assert deployment.query("SELECT id FROM evaluations WHERE id >= 'x' ORDER BY position") == [("x2",), ("x1",)]


def test_an_omitted_ref_means_the_live_version_or_else_the_newest_that_stands(server, client, treestill, model, name):
    def meant():
        (explained,) = server.post(f"{model}:explain", instances=[ROW])["explanations"]
        page = server.http.get(f"/models/{name}/trees/_default").text
        assert f'"version": {explained["version"]}' in treestill("drift", name, "--json").stdout
        assert f"/trees/{explained['version']}/" in page
        assert client.version(name).version == client.explain(name, [ROW])[0]["version"] == explained["version"]
        return explained["version"], explained.get("alias")

    assert not server.post(f"{model}/trees/2/gates", checks=[{"metric": "drift.drifted", "max": 0}])["passed"]
    assert meant() == (2, None)
    before = ids.now()
    server.post(f"{model}/trees/2/gates", checks=FAILS)
    assert (meant(), client.version(name, "latest").version) == ((1, None), 2)
    assert client.explain(name, [ROW], as_of=before)[0]["version"] == 2
    client.set_alias_policy(name, "production", require_approval=True)
    client.set_alias(name, "Production", 2)
    assert meant() == (1, None)

    server.post(f"{model}/trees/1/approvals", decision="rejected")
    problem(server.http.get(f"{model}/trees/_default"), 404, "no_default_version")
    assert (server.get(model)["ready"], server.http.get(f"/models/{name}").status_code) == (False, 200)
    client.approve(name, 1)
    client.set_alias(name, "production", 1)
    server.post(f"{model}/trees/2/gates", checks=PASSES)
    assert meant() == (1, "production")
    problem(server.http.post(f"{model}/trees/_default/withdraw", json={"reason": "Old"}), 422, "invalid_request")


def test_as_of_uses_the_reason_codes_of_its_time(server, client, name):
    server.distil(name, promote="production")
    times, hashes = [ids.now()], [None]
    for code in ("OLD", "NEW"):
        hashes.append(client.set_reason_codes(name, [{"code": code, "columns": list(ROW), "text": code}]).sha256)
        times.append(ids.now())
    found = [client.explain(name, [ROW], as_of=moment)[0] for moment in times]
    assert [(one["reason_codes_sha256"], one["alias"]) for one in found] == [(one, "production") for one in hashes]
    assert [client.replay(one["id"])["match"] for one in found] == [True] * 3


@pytest.mark.parametrize("limit", [2, 3])
def test_paging_passes_over_nothing_that_commits_meanwhile(server, name, limit):
    server.distil(name, config=SMALL)
    database, (recorder, slow) = server.runtime.database, unstored(server, name, [None] * 7)
    server.explain(name, [ROW], black_box=False)  # This stores the wording, for which the others would wait.
    with contextlib.ExitStack() as transaction:
        if database.is_postgres:  # Its entries then have the lower ids too.
            held_open = transaction.enter_context(database.write())
            with mock.patch.object(database, "read", lambda: contextlib.nullcontext(held_open)):
                store_requests(database, recorder, [Request(slow)])
        quick = [one["id"] for one in server.explain(name, [ROW] * 6)]
        first = server.get(f"/v1/models/{name}/explanations", limit=limit)
    if not database.is_postgres:
        store_requests(database, recorder, [Request(slow)])
    paged = [item["id"] for item in [*first["items"], *listed(server, first["next"])]]
    assert paged[1:] == [*quick, *(record.columns["id"] for record in slow)]
    problem(server.http.get("/v1/explanations", params={"cursor": "x"}), 422, "invalid_request")


def test_a_withdrawn_version_stores_nothing_that_was_under_way(server, model, name):
    database, (recorder, late) = server.runtime.database, unstored(server, name, [None] * 3)
    server.post(f"{model}/trees/1/withdraw", reason="Wrong")
    for key in (None, IdempotencyKey("", name, "0" * 64)):
        with pytest.raises(Problem) as refusal:
            store_requests(database, recorder, [Request(late, key)])
        assert (refusal.value.status, refusal.value.code) == (410, "version_withdrawn")
    with pytest.raises(Problem, match="withdrawn"), database.write() as connection:
        insert_sealed(connection, recorder, late, None)
    assert listed(server, f"/v1/explanations?model={name}") == []


@on_postgres
def test_whatever_postgres_defaults_to_a_store_that_waits_sees_the_withdrawal(deployment):
    with psycopg.connect(deployment.settings["database_url"], autocommit=True) as own:
        own.execute(f"ALTER DATABASE \"{own.info.dbname}\" SET default_transaction_isolation = 'repeatable read'")
    server = deployment.host()
    server.distil("loans", config=SMALL)
    server.explain("loans", [ROW])
    database, (recorder, late) = server.runtime.database, unstored(server, "loans", [None] * 2)
    with ThreadPoolExecutor(1) as thread, database.write() as connection:
        deletion.delete_version(connection, find_version(connection, "loans", "1"))
        storing = thread.submit(store_requests, database, recorder, [Request(late)])
        eventually(lambda: deployment.query("SELECT 1 FROM pg_locks WHERE NOT granted"))
    assert storing.exception().code == "version_withdrawn"
    for connect in (database.read, database.write):
        with connect() as connection:
            assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


def test_a_gate_run_quotes_nothing_of_the_table(server, shared_deployment, name):
    table = samples.loan_table().assign(owner=lambda rows: ["Quillfeather", "Quillwright"] * (len(rows) // 2))
    config = SMALL | {"group_by": ["owner"]}
    server.distil(name, config=SMALL)
    checks = [{"metric": "groups.owner.groups.*.metrics.agreement", "min": 2}]
    job = server.distil(name, None, table.to_csv(index=False).encode(), config=config, gate={"checks": checks})
    groups = server.get(f"/v1/models/{name}/trees/2/fidelity")["groups"][0]["groups"]
    worst = min(range(2), key=lambda at: groups[at]["metrics"]["agreement"])
    assert job["gate"]["checks"][0]["detail"].startswith(f"groups.owner.groups[{worst}].metrics.agreement is")

    server.explain(name, samples.loan_rows(120))
    run = server.post(
        f"/v1/models/{name}/trees/2/gates", checks=[{"metric": "drift.features.home.bins.*.share", "max": 0}]
    )
    assert run["checks"][0]["detail"].startswith("drift.features.home.bins[")
    assert "Quill" not in str(shared_deployment.query("SELECT result FROM gate_runs"))

    server.post(f"/v1/models/{name}/trees/2/withdraw", reason="Names people")
    pages = [f"/v1/jobs/{job['id']}", f"/models/{name}?version=2", f"/models/{name}/history?of=gates&version=2"]
    shown = [server.http.get(path) for path in pages]
    assert [(page.status_code, "groups[" in page.text) for page in shown] == [(200, False)] * 3
