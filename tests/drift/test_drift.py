"""Drift over stored explanations."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from tests.app.make_release_databases import RELEASES
from tests.app.test_releases import restore
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases
from tests.support.samples import loan_rows, loan_table
from treestill._drift import RowCounter
from treestill_service._batches import queries as batch_queries
from treestill_service._drift import measuring as measure_drift
from treestill_service._drift import watching
from treestill_service._drift.shapes import Selection
from treestill_service._explanations import explaining
from treestill_service._governance import gating
from treestill_service._journal.notary import Notary
from treestill_service._platform.jobs.children import Workshop
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import find_version

MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC)
NO_DRIFT = [{"metric": "drift.drifted", "max": 0}]


def poorer(count, seed):
    return [row | {"income": row["income"] / 2} for row in loan_rows(count, seed)]


def explain_at(server, name, moment, rows, **options):
    with mock.patch.multiple(explaining, now=lambda: moment, _CLOCK_SKEW=datetime.now(UTC) - MONDAY):
        return server.explain(name, rows, calls=0, **options)


def with_budget(rows):
    return mock.patch.object(measure_drift, "_MOST_ROWS_PER_REQUEST", rows)


@on_both_databases
def test_the_counts_follow_late_commits_periods_and_erasures(server, shared_deployment, client, name):
    server.distil(name, data=loan_table().assign(customer=name).to_csv(index=False).encode())  # It is to be purged.
    path, tuesday, later = f"/v1/models/{name}/trees/1/drift", MONDAY + timedelta(days=2), timedelta(minutes=10)
    explain_at(server, name, tuesday, poorer(200, 2), prediction_ids=["gone"] * 50 + [None] * 150)
    with ThreadPoolExecutor() as both:
        assert [found["n"] for found in both.map(server.get, [path, path])] == [200, 200]

    # These commit after the count, with earlier ids.
    [first, *_] = explain_at(server, name, MONDAY, loan_rows(150, 3))
    assert server.get(path)["counted"] == 350
    explain_at(server, name, MONDAY + later, loan_rows(50, 4), black_box=False)
    for options in [
        {"supersedes": [first["id"]]},
        {"metadata": [{"what_if": True}]},
        {"as_of": datetime.now(UTC).isoformat()},
    ]:
        explain_at(server, name, MONDAY, poorer(1, 5), **options)
    whole = server.get(path)
    assert (whole["counted"], whole["n"], whole["left_out"], whole["step"]) == (400, 200, 3, "day")
    assert [(one["start"][:10], one["n"], one["drifted_features"]) for one in whole["periods"]] == [
        ("2026-03-02", 200, []),
        ("2026-03-04", 200, ["income"]),
    ]
    with with_budget(0):  # Nothing is read again.
        assert server.get(path) == whole
    assert client.drift(name, since=MONDAY + later, until="2026-03-03")["n"] == 50
    assert client.drift(name, until=MONDAY + later)["n"] == 150

    server.post("/v1/erasures", prediction_id="gone", model=name, reason="Asked to")
    own = f"FROM drift_blocks JOIN versions ON id = version_id WHERE model = '{name}'"
    assert shared_deployment.query(f"SELECT size {own} AND tally IS NULL") == [(200,)]
    kept = client.drift(name, since=tuesday)
    csv = loan_table(200, 2).assign(income=lambda rows: rows["income"] / 2)[50:].to_csv(index=False).encode()
    evaluated = client.evaluate(name, csv)["drift"]
    assert (kept["n"], {key: kept[key] for key in evaluated}) == (150, evaluated | {"summary": mock.ANY})

    server.post(f"/v1/models/{name}/trees/1/purge", reason="Retention")
    assert server.get(path)["counted"] == 350
    server.post(f"/v1/models/{name}/trees/1/withdraw", reason="Retired")
    assert shared_deployment.query(f"SELECT size {own}") == []
    problem(server.http.get(path), 410, "version_withdrawn")


def test_a_backlog_a_gate_the_command_and_the_page(server, client, treestill, name, tmp_path):
    server.distil(name)
    path = f"/v1/models/{name}/trees/1"
    assert "Nothing to compare" in server.http.get(f"{path.removeprefix('/v1')}/drift").text
    assert not server.post(f"{path}/gates", checks=NO_DRIFT)["passed"]
    (tmp_path / "poorer.json").write_text(json.dumps(poorer(200, 2)))
    checked = treestill("drift", name, "--data", tmp_path / "poorer.json")
    assert (checked.returncode, checked.stdout.splitlines()[3].split()[:2]) == (1, ["DRIFTED", "income"])
    [check] = server.post(f"{path}/gates", checks=NO_DRIFT)["checks"]
    assert (check["value"], "of evaluation" in check["detail"]) == (1, True)

    for seed in range(3):
        explain_at(server, name, MONDAY, loan_rows(700, seed + 1))
    explain_at(server, name, MONDAY + timedelta(days=9), poorer(200, 2))
    with with_budget(1):
        begun = server.get(f"{path}/drift", since="2026-03-10")
        assert (begun["n"], begun["pending"]) == (0, 300)
        assert "not the whole answer" in begun["summary"]
        assert treestill("drift", name, "--since", "2026-03-10").returncode == 1
    latest = client.drift(name)
    assert (latest["drifted"], latest["since"][:10], latest["n"], latest["counted"]) == (True, "2026-03-11", 200, 2300)
    assert treestill("drift", name, "--until", "2026-03-01").returncode == 2
    assert treestill("drift", name, "--until", "2026-03-10").returncode == 0
    (tmp_path / "gate.toml").write_text('[[checks]]\nmetric = "drift.features.age.psi"\nmax = 0.25')
    assert treestill("drift", name, "--since", "2026-03-10", "--gate", tmp_path / "gate.toml").returncode == 0
    assert server.post(f"{path}/gates", checks=NO_DRIFT, drift={"until": "2026-03-10"})["passed"]
    assert not server.post(f"{path}/gates", checks=NO_DRIFT, drift={"since": "2026-03-10"})["passed"]

    page = server.http.get(f"{path.removeprefix('/v1')}/drift?since=2026-03-10&until=&label=").text
    assert ("✗ Drifted" in page, "Drift, rates and rows" in page, "income, beside the reference" in page) == (True,) * 3


@pytest.mark.parametrize(
    ("query", "words"), [("label=maybe", "'repaid', 'default'"), ("since=2026-03-02&until=2026-03-01", "before")]
)
def test_a_query_that_can_match_nothing_is_refused(server, loans, query, words):
    assert words in problem(server.http.get(f"/v1/models/{loans}/trees/1/drift?{query}"), 422, "invalid_request")


@pytest.mark.parametrize("purged_first", [False, True])
def test_an_older_version_builds_its_histograms_from_its_table_or_says_why_not(deployment, purged_first):
    release = min(RELEASES.iterdir())
    restore(deployment, gzip.decompress((release / f"{deployment.backend}.gz").read_bytes()))
    key = json.loads(gzip.decompress((release / f"{deployment.backend}.expected.json.gz").read_bytes()))["key"]
    server, path = deployment.host(workers=0), "/v1/models/loans/trees/live"
    server.http.headers["Authorization"] = f"Bearer {key}"
    if not purged_first:
        assert [server.get(f"{path}/drift")[count] for count in ("n", "reference_n")] == [1, 600]
    server.post(f"/v1/jobs/{server.get('/v1/jobs', status='queued')['items'][0]['id']}/cancel")
    server.post(f"{path}/purge", reason="Retention")

    evaluation = server.http.post(f"{path}/evaluations", files={"data": json.dumps(poorer(200, 2)).encode()}).json()
    if purged_first:
        why = problem(server.http.get(f"{path}/drift"), 410, "table_purged")
        assert (evaluation["drift"], evaluation["unavailable"]["drift"], "Distil the model" in why) == (None, why, True)
    else:
        assert evaluation["drift"]["features"][0]["feature"] == "income"
        assert evaluation["drift"]["features_drifted"] == 1


def test_a_batch_that_keeps_one_class_neither_raises_nor_clears_an_alarm(server, client, name):
    def after_a_batch(seed):
        table = loan_table(900, seed).to_csv(index=False).encode()
        client.wait(client.submit_batch(name, table, only="default", calls=0))
        return client.drift(name)

    server.distil(name)
    declines = after_a_batch(6)
    assert (declines["drifted"], declines["label"], declines["n"] > 0) == (False, "default", True)
    server.explain(name, poorer(200, 2), calls=0)
    assert after_a_batch(7)["drifted"]


def test_a_file_that_is_steady_and_then_drifts_has_drifted(server, client, name):
    server.distil(name)
    rows = loan_rows(3000, 3) + [row | {"income": row["income"] / 4} for row in loan_rows(500, 4)]
    client.wait(client.submit_batch(name, json.dumps(rows).encode(), calls=0))
    server.explain(name, loan_rows(3, 5), calls=0)
    found = client.drift(name)
    assert (found["drifted"], found["n"], found["counted"]) == (True, 503, 3503)


def test_a_file_or_a_request_is_judged_whole_and_a_running_batch_not_yet(server, client, name, tmp_path):
    def found():
        return tuple(map(client.drift(name).get, ("drifted", "n")))

    server.distil(name)
    by_income = loan_table(2050, 3).sort_values("income").drop(columns="region")
    client.wait(client.submit_batch(name, by_income.to_csv(index=False).encode(), calls=0))
    assert found() == (False, 2050)
    server.explain(name, loan_rows(3, 4), calls=0)
    server.explain(name, by_income[::4].to_dict("records"), calls=0)
    server.explain(name, loan_rows(90, 5), calls=0)
    assert found() == (False, 2656)

    job = client.wait(client.submit_batch(name, json.dumps(poorer(1200, 6)).encode(), calls=0))
    with mock.patch.object(batch_queries, "UNFINISHED", ("succeeded",)):
        with server.runtime.database.read() as connection:
            version = find_version(connection, name, "1")
        workshop = Workshop(server.runtime.settings, server.runtime.database, tmp_path, None)
        early = measure_drift.stored_drift(workshop, version, Selection(), 10_000)
    assert (early["drifted"], early["n"], "3,250 rows will count" in early["summary"]) == (False, 606, True)
    assert found() == (True, job.batch.explained)

    # A gate counts all that waits, however few rows' reasons a request can afford.
    for seed in range(3):
        server.explain(name, loan_rows(1000, seed + 7), calls=0)
    server.runtime[Notary].seal()
    with mock.patch.object(RowCounter, "most_rows", 1):
        assert gating._drift(workshop, version, None)[0]["counted"] == 6856


@on_both_databases
def test_an_alarm_starts_unasked_keeps_its_date_and_ends_with_enough_rows(deployment):
    def alarms():
        entries = deployment.query("SELECT summary FROM journal WHERE kind = 'drift' AND seq > 0 ORDER BY seq")
        return ["true" in str(summary).lower() for (summary,) in entries]

    def after(day, rows):
        ids = [f"{day}/{number}" for number in range(len(rows))]
        for _ in range(2):
            explain_at(server, "watched", MONDAY + timedelta(days=day), rows, prediction_ids=ids)
        found = server.get("/v1/models/watched/trees/1/drift")
        return found["since"] and found["since"][:10], found["counted"], found["features_drifted"]

    server = deployment.host()
    server.distil("watched")
    assert after(0, loan_rows(300, 3)) == (None, 300, 0)
    assert after(1, poorer(150, 4)) == ("2026-03-03", 450, 1)
    assert after(2, poorer(150, 5)) == ("2026-03-03", 600, 1)
    assert after(3, loan_rows(3, 6)) == ("2026-03-03", 603, 1)
    assert after(4, loan_rows(200, 7)) == (None, 803, 0)
    assert eventually(lambda: alarms()[1:] and alarms(), 30) == [True, False]

    # Two servers watch, and each is too busy at its first try.
    refused, measure = set(), watching.measure_drift

    def busy_at_first(service, *arguments):
        if id(service) not in refused:
            refused.add(id(service))
            raise Problem(429, "too_many_analyses", "Too many analyses are waiting.")
        return measure(service, *arguments)

    server.explain("watched", poorer(200, 8), calls=0)
    with mock.patch.multiple(watching, measure_drift=busy_at_first, _REST_PER_SECOND=0):
        for _ in range(2):
            deployment.host(drift_seconds=0.1, workers=0)
        eventually(lambda: len(refused) == 2 and alarms() == [True, False, True])
        server.explain("watched", loan_rows(200, 9), calls=0)
        eventually(lambda: alarms() == [True, False, True, False])
    key = deployment.directory / "public.pem"
    key.write_text(deployment.query("SELECT pem FROM signing_keys")[0][0])
    assert deployment.run("audit", "--public-key", key).returncode == 0
