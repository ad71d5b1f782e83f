"""The ways in which operators put a database behind Treestill."""

import os
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tests.support import postgres, samples
from tests.support.deployment import Deployment
from tests.support.marks import on_postgres
from treestill._evidence.signatures import SigningKey
from treestill_service._journal.audit import audit_database
from treestill_service._platform.database.postgres import is_pooled, libpq_options

TWO_HOSTS = {"user": "u", "host": "a,b", "port": "1,2", "dbname": "db"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://u@a:1,b:2/db", TWO_HOSTS),
        ("postgresql://u@/db?host=a:1&host=b:2", TWO_HOSTS),
        ("postgresql://u@/db?host=a,b&port=1,2", TWO_HOSTS),
        ("postgres://[::1]:1,[::2]:2/db", {"host": "::1,::2", "port": "1,2", "dbname": "db"}),
        ("postgresql:///?host=[::1]:1&host=::2", {"host": "::1,::2", "port": "1,"}),
        ("postgresql://:5/?host=/run/a:b", {"host": "/run/a:b", "port": "5"}),
        ("postgresql+psycopg2://u@x:a/b?c#%40+@h", {"user": "u@x", "password": "a/b?c#@+", "host": "h"}),
        ("postgresql://h:1/db?user=u@x", {"user": "u@x", "host": "h", "port": "1", "dbname": "db"}),
        ("postgresql://u:1/b?c=d@h/my db", {"user": "u", "password": "1/b?c=d", "host": "h", "dbname": "my db"}),
        ("POSTGRES://[fe80::1%lo]/100%?sslmode=allow\n", {"host": "fe80::1%lo", "dbname": "100%", "sslmode": "allow"}),
        ("postgresql://%2Frun/a%20b@c", {"host": "/run", "dbname": "a b@c"}),
        ("postgresql://?options=-c+search_path=s", {"options": "-c search_path=s"}),
    ],
)
def test_a_url_is_read_in_libpqs_spelling_and_in_sqlalchemys(url, expected):
    assert libpq_options(url) == libpq_options("postgresql://") | expected


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2/x",
        "postgresql://me:hunter2@[::1/x",
        "postgresql:hunter2",
        *(f"postgresql://me:a@hunter2{rest}@localhost/x" for rest in ("", "/b", "?b", "?b=c")),
    ],
)
def test_a_broken_url_is_refused_without_its_password(tmp_path, url):
    result = Deployment(tmp_path, url).run("migrate")

    assert (result.returncode, "must look like" in result.stderr, "hunter2" in result.stderr) == (2, True, False)


def test_an_old_sqlite_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    assert "has SQLite 3.34.1, and Treestill needs 3.35" in Deployment(tmp_path).run("migrate").stderr


@on_postgres
def test_jobs_run_in_a_schema_beside_another_application_and_past_a_dead_host(deployment, tmp_path):
    deployment.query("CREATE TABLE alembic_version (theirs TEXT); CREATE TABLE jobs (); CREATE SCHEMA ours")
    [advice] = re.findall(r"add \?(\S+)NAME", deployment.run("migrate").stderr)
    url = sa.make_url(deployment.settings["database_url"])
    hosts = f"host=127.0.0.1:{postgres.free_port()}&host={url.host}:{url.port or 5432}"
    account = sa.URL.create("postgresql", url.username, url.password, database=url.database)

    with Deployment(tmp_path, f"{account.render_as_string(hide_password=False)}?{hosts}&{advice}ours") as beside:
        server = beside.host()
        assert server.finish(server.submit("m", b"not a model"))["error"]["code"] == "invalid_model"
        with server.runtime.database.read() as connection:
            assert not is_pooled(connection)
    assert deployment.query("SELECT * FROM alembic_version") == deployment.query("SELECT 1 FROM jobs") == []


@on_postgres
def test_everything_works_behind_pgbouncer_in_transaction_mode(deployment, tmp_path):
    if not postgres.find_pgbouncer():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This test needs PgBouncer installed.")
    key = SigningKey()
    signing = {"signing_key": key.to_pem().decode()}
    with (
        postgres.pgbouncer(deployment.settings["database_url"]) as url,
        Deployment(tmp_path, url, forks=True) as pooled,
    ):
        # They migrate together, and then both seal the journal.
        servers = [pooled.serve(wait=False, **signing) for _ in range(2)]
        for server in servers:
            server.wait_until_ready()
        assert servers[0].distil("m")["attempts"] == 1

        with ThreadPoolExecutor(8) as threads:
            answers = threads.map(lambda server: server.explain("m", [samples.ROW], black_box=False), servers * 40)
            ids = {answer["id"] for [answer] in answers}

        assert {row.id for row in deployment.query("SELECT id FROM explanation_bodies")} == ids
        assert servers[1].get("/v1/journal/checkpoint")["unsigned"] == 0
        with pooled.database() as database:
            assert audit_database(database, [key.public], []).findings == []
        for server in servers:
            server.terminate()
        for server in servers:
            assert (server.wait(), re.findall('.*"level":"(?:warning|error)".*', server.log())) == (0, [])

        # Whoever gets these sessions next finds nothing of ours in them.
        leftovers = (
            "SELECT name FROM pg_prepared_statements UNION ALL SELECT * FROM pg_listening_channels() "
            "UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid() "
            "UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'lock_timeout'"
        )
        assert [pooled.query(leftovers) for _ in range(4)] == [[]] * 4
