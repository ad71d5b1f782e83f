"""Signing keys, several servers, kills, and following the journal."""

import contextlib
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases, on_postgres, on_sqlite
from treestill._evidence import SigningKey
from treestill_service._store.journal.sealing import announce_key
from treestill_service.client import Client


def audit(deployment, pem):
    (deployment.directory / "public.pem").write_text(pem)
    return deployment.run("audit", "--public-key", deployment.directory / "public.pem").returncode


def add_an_entry(deployment):
    with deployment.database() as database, database.write() as connection:
        announce_key(connection, SigningKey())


@on_sqlite
def test_one_machine_makes_its_key_rotates_it_and_does_not_replace_a_lost_one_unasked(deployment):
    server, file = deployment.host(workers=0), deployment.settings["data_dir"] / "signing-key.pem"
    first = server.http.get("/v1/journal/key").text
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert file.read_text().splitlines()[1] not in str(deployment.query("SELECT * FROM signing_keys"))

    second = deployment.run("rotate-signing-key").stdout
    add_an_entry(deployment)
    assert server.get("/v1/journal/checkpoint")["unsigned"] == 0
    assert server.http.get("/v1/journal/key").text == second != first
    assert (audit(deployment, second), audit(deployment, first)) == (0, 1)

    server.kill()
    file.unlink()
    add_an_entry(deployment)
    server = deployment.host(workers=0)
    assert (server.get("/v1/journal/checkpoint")["unsigned"], file.exists()) == (1, False)
    assert "--old-key-lost" in deployment.run("rotate-signing-key").stderr
    assert audit(deployment, deployment.run("rotate-signing-key", "--old-key-lost").stdout) == 0


@on_postgres
def test_without_a_key_it_is_chained_and_plainly_unsigned_until_there_is_one(deployment, tmp_path):
    keyless, key, successor = deployment.host(workers=0), SigningKey(), SigningKey()
    add_an_entry(deployment)
    checkpoint = keyless.get("/v1/journal/checkpoint")
    assert (checkpoint["size"], checkpoint["signature"], checkpoint["unsigned"]) == (1, None, 1)
    problem(keyless.http.get("/v1/journal/key"), 404, "journal_unsigned")

    one_line = key.to_pem().decode().splitlines()[1]
    deployment.host(workers=0, signing_key=one_line)
    eventually(lambda: keyless.get("/v1/journal/checkpoint")["signature"])
    assert audit(deployment, keyless.http.get("/v1/journal/key").text) == 0

    (tmp_path / "new.pem").write_bytes(successor.to_pem())
    assert deployment.run("rotate-signing-key", "--to", tmp_path / "new.pem", signing_key=one_line).returncode == 0
    assert audit(deployment, successor.public.pem) == 0


@on_postgres
def test_an_entry_that_commits_late_comes_after_those_that_were_shown(books):
    def subjects(after, **options):
        page = books.server.get("/v1/journal", after=after, **options)
        return [entry["subject"] for entry in page["items"]], page["after"]

    start, slow = books.server.get("/v1/journal/checkpoint")["size"], SigningKey()
    with books.deployment.database() as database, database.write() as connection:
        announce_key(connection, slow)
        (quick,) = books.server.explain("m", [samples.ROW], black_box=False)
        assert subjects(start) == ([quick["id"]], start + 1)
    assert subjects(start + 1, wait=60) == ([slow.public.id], start + 2)
    assert subjects(start + 2, wait=0.1) == ([], start + 2)


@on_both_databases
def test_a_follower_misses_nothing_while_one_of_two_servers_is_killed(books):
    doomed = books.deployment.serve(workers=0, signing_key=books.key.to_pem().decode())
    start, answered, done = books.server.get("/v1/journal/checkpoint")["size"], [], threading.Event()

    def ask(server):
        with contextlib.suppress(httpx.TransportError):
            while not done.is_set():
                answered.extend(
                    (server, made["id"]) for made in server.explain("m", [samples.ROW] * 5, black_box=False)
                )
                done.wait(0.02)

    with Client(books.server.url) as client, ThreadPoolExecutor(2) as threads:
        askers = [threads.submit(ask, server) for server in (doomed, books.server)]
        try:
            feed, seen = client.journal(start, follow=True), []
            while sum(server is doomed for server, _ in answered) < 50 or not seen:
                seen.append(next(feed))
            doomed.kill()
        finally:
            done.set()
        assert [asker.result() for asker in askers] == [None, None]
        seen += client.journal(seen[-1]["seq"])

    assert [entry["seq"] for entry in seen] == list(range(start + 1, start + 1 + len(seen)))
    assert {made for _, made in answered} <= {entry["subject"] for entry in seen}
    assert audit(books.deployment, books.key.public.pem) == 0
