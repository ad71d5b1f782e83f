"""Signing keys, several servers, kills, and following the journal."""

import contextlib
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases, on_postgres, on_sqlite
from treestill._base.errors import ConfigError
from treestill._evidence.bundle import verify_bundle
from treestill._evidence.signatures import PublicKey, SigningKey
from treestill_service._app.lifetime import Runtime
from treestill_service._app.migration import migrate
from treestill_service._journal.notary import Notary
from treestill_service._journal.queries.tree import announce_key
from treestill_service._platform.settings import Settings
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
def test_of_servers_with_their_own_directories_one_makes_the_key_and_the_others_give_no_evidence(deployment, tmp_path):
    with Runtime(Settings(**deployment.settings | {"data_dir": tmp_path / "worker", "workers": 0}), signer=False):
        add_an_entry(deployment)
    with ThreadPoolExecutor(2) as threads:
        settings = [Settings(**deployment.settings | {"data_dir": tmp_path / name}) for name in "ab"]
        with deployment.database() as database:
            list(threads.map(lambda own: Notary(own, database, signer=True), settings))
    [file] = tmp_path.glob("*/signing-key.pem")
    assert file.parent.name in "ab"

    signer, other = deployment.host(data_dir=file.parent), deployment.host(workers=0, data_dir=tmp_path / "c")
    signer.distil("m", config={"algorithm": "cart", "stability_runs": 0, "proxy_rows": 0})
    path = f"/v1/explanations/{other.explain('m', [samples.ROW], black_box=False)[0]['id']}/bundle"
    pem = other.http.get("/v1/journal/key").text
    for evidence in (path, "/v1/explanations/export?format=signed"):
        problem(other.http.get(evidence), 409, "cannot_sign")
    assert verify_bundle(signer.get(path), [PublicKey.parse(pem.encode(), "")])["match"]
    assert audit(deployment, pem) == 0

    (tmp_path / "c").mkdir()
    shutil.copy(file, tmp_path / "c")
    assert verify_bundle(other.get(path), [PublicKey.parse(pem.encode(), "")])["match"]
    assert audit(deployment, deployment.run("rotate-signing-key", data_dir=file.parent).stdout) == 0
    problem(other.http.get(path), 409, "cannot_sign")
    assert verify_bundle(signer.get(path))["match"]


@on_postgres
def test_a_key_that_is_a_setting_is_rotated_by_hand_and_a_server_with_nowhere_to_make_one_stops(deployment, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="cannot be written"), deployment.database() as database:
        migrate(database)
        Notary(Settings(**deployment.settings | {"data_dir": tmp_path / "file" / "data"}), database, signer=True)

    one_line, successor = SigningKey().to_pem().decode().splitlines()[1], SigningKey()
    assert audit(deployment, deployment.host(workers=0, signing_key=one_line).http.get("/v1/journal/key").text) == 0
    (tmp_path / "new.pem").write_bytes(successor.to_pem())
    assert deployment.run("rotate-signing-key", "--to", tmp_path / "new.pem", signing_key=one_line).returncode == 0
    assert audit(deployment, successor.public.pem) == 0
    assert not deployment.settings["data_dir"].exists()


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
