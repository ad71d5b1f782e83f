"""Postgres crashes, turns read-only or fills its disk. Clients are told so, and everything recovers by itself."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.platform.watching import mid_job
from tests.support import samples
from tests.support.api import problem
from tests.support.black_hole import Relay
from tests.support.deployment import Deployment, eventually
from tests.support.marks import on_postgres
from tests.support.postgres import Cluster, find_pgbouncer, pgbouncer
from treestill_service._journal.queries.tree import lock_journal
from treestill_service._platform.database import deadlines
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.database.postgres import libpq_options


def test_postgres_crashes_under_load(private_postgres, tmp_path):
    with Deployment(tmp_path, private_postgres.url, forks=True) as deployment:
        server, worker = deployment.serve(workers=0), deployment.worker()
        server.distil("m")
        acknowledged, refused, stop = [], [], threading.Event()

        def ask():
            while not stop.wait(0.02):
                body = {"instances": [samples.ROW], "black_box": False}
                response = server.http.post("/v1/models/m/trees/1/explanations", json=body)
                (acknowledged if response.is_success else refused).append(response)

        with ThreadPoolExecutor(3) as threads:
            clients = [threads.submit(ask) for _ in range(3)]
            try:
                with deployment.holding_models():
                    interrupted = server.submit("m", config=samples.QUICK | {"seed": 1})
                    mid_job(worker)
                    eventually(lambda: acknowledged)
                    private_postgres.crash()
                eventually(lambda: len(refused) > 20 and worker.events("worker_reconnecting"))
                problem(server.http.get("/readyz"), 503, "database_unavailable")
                problem(server.submit("m"), 503, "database_unavailable")
                assert server.get("/healthz") == {"status": "ok"}
                assert "treestill_database_up 0" in server.http.get("/metrics").text
                before = len(acknowledged)
                private_postgres.start()
                eventually(lambda: len(acknowledged) > before + 20)
            finally:
                stop.set()
            assert [client.result() for client in clients] == [None] * 3

        assert before > 0
        assert {(response.status_code, response.headers["retry-after"]) for response in refused} == {(503, "2")}
        stored = {row.id for row in deployment.query("SELECT id FROM explanation_bodies")}
        assert {response.json()["explanations"][0]["id"] for response in acknowledged} <= stored
        assert server.get("/readyz") == {"status": "ok"}
        assert server.finish(interrupted)["version"] == 2
        assert server.distil("m", config=samples.QUICK | {"seed": 2})["version"] == 3


def test_a_read_only_postgres_is_an_outage_until_some_host_takes_writes(private_postgres, tmp_path):
    old = private_postgres
    with Cluster(follows=old) as new:
        # The standby comes first, so the first host that answers is the wrong one.
        url = f"postgresql://treestill@127.0.0.1:{new.port},127.0.0.1:{old.port}/postgres"
        with Deployment(tmp_path, url, forks=True) as deployment:
            server = deployment.serve()
            before = server.finish(server.submit("m", b"not a model"))

            old.set_read_only(True)
            eventually(lambda: server.http.get("/readyz").status_code == 503)
            problem(server.submit("m"), 503, "database_unavailable")
            assert "treestill_database_up 0" in server.http.get("/metrics").text
            eventually(lambda: server.http.get(f"/v1/jobs/{before['id']}").json() == before)

            old.set_read_only(False)
            eventually(lambda: server.http.get("/readyz").is_success)
            assert server.finish(server.submit("m", b"not a model"))["status"] == "failed"

            old.set_read_only(True)
            new.promote()
            submission = eventually(lambda: (sent := server.submit("m")).is_success and sent)
            assert server.finish(submission)["version"] == 1
            assert "treestill_database_up 1" in server.http.get("/metrics").text
            assert server.events("unexpected_error") == []
        with psycopg.connect(new.url) as connection:
            assert connection.execute("SELECT count(*) FROM versions").fetchone() == (1,)


@on_postgres
def test_an_upload_that_fills_the_databases_disk_is_named_and_removed(deployment):
    """A trigger raises the error of a full disk at the third chunk."""
    server = deployment.host(workers=0)
    deployment.query(
        "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;"
        "CREATE TRIGGER fill BEFORE INSERT ON file_chunks FOR EACH ROW WHEN (NEW.position = 2) EXECUTE FUNCTION fill()"
    )

    assert "disk is full" in problem(server.submit("m", os.urandom(3 * 2**20)), 507, "storage_full")
    assert [deployment.query(f"SELECT 1 FROM {table}") for table in ("files", "file_chunks", "jobs")] == [[], [], []]
    assert server.submit("m").status_code == 202


@on_postgres
def test_connections_that_are_swallowed_are_replaced_and_give_up_their_locks(deployment, tmp_path):
    with Relay(deployment.settings["database_url"]) as relay, Deployment(tmp_path / "far", relay.url) as far:
        server = far.host()
        server.distil("m")
        body = {"instances": [samples.ROW], "black_box": False}
        with pytest.raises(DatabaseError), server.runtime.database.write() as connection:
            lock_journal(connection)
            relay.swallow()
            connection.exec_driver_sql("SELECT 1")
        assert server.http.post("/v1/models/m/trees/1/explanations", json=body).status_code in (200, 503)
        eventually(lambda: server.http.post("/v1/models/m/trees/1/explanations", json=body).is_success)
        assert server.get("/readyz") == {"status": "ok"}
        assert server.finish(server.submit("m", b"not a model"))["status"] == "failed"


@on_postgres
def test_a_slow_query_is_waited_for_until_its_deadline(deployment, monkeypatch):
    monkeypatch.setattr(deadlines, "_QUIET_SECONDS", 0.1)
    with contextlib.closing(Database(deployment._settings(), query_seconds=2)) as database:
        with database.read() as connection:
            assert connection.exec_driver_sql("SELECT 7 FROM pg_sleep(1.3)").scalar() == 7
        with pytest.raises(DatabaseError), database.read() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(600)")
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    eventually(lambda: not deployment.query(sleeping))


@on_postgres
def test_behind_a_pooler_a_silent_query_makes_the_server_unready_until_it_is_given_up(deployment, monkeypatch):
    if not find_pgbouncer():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This test needs PgBouncer installed.")
    with pgbouncer(deployment.settings["database_url"]) as url, Relay(url) as relay, ThreadPoolExecutor() as threads:
        server = deployment.host(database_url=relay.url, workers=0, query_seconds=3)
        monkeypatch.setattr(deadlines, "_QUIET_SECONDS", 0.2)
        monkeypatch.setattr(deadlines, "_BRIEF_SECONDS", 1)
        with server.runtime.database.read() as connection:
            relay.swallow()
            server.runtime.database.close()  # So that the probe's own connection is a new one, which works.
            lost = threads.submit(connection.exec_driver_sql, "SELECT 1")
            eventually(lambda: server.http.get("/readyz").status_code == 503)
            assert isinstance(lost.exception(), DatabaseError)
        eventually(lambda: server.http.get("/readyz").is_success)
        server.kill()


@on_postgres
def test_any_date_style_will_do(deployment):
    name = deployment.settings["database_url"].rpartition("/")[2]
    deployment.query(f"ALTER DATABASE {name} SET DateStyle = 'German, DMY'")
    server = deployment.host()
    job = server.finish(server.submit("m", b"not a model"))
    assert job["created_at"] < job["finished_at"]


def test_a_plus_in_the_query_is_a_space_only_among_options():
    options = libpq_options("postgresql://127.0.0.1/db?password=a+b%2Bc&options=-c+search_path%3Dx")
    assert (options["password"], options["options"]) == ("a+b+c", "-c search_path=x")
