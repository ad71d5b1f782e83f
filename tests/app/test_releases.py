"""This release opens the databases of every release, its own included."""

import gzip
import json

import psycopg
import pytest

from tests.app.make_release_databases import RELEASES, TEST_KEY
from tests.support import samples
from tests.support.marks import on_both_databases
from treestill._evidence.bundle import verify_bundle
from treestill._evidence.signed_export import verify_export
from treestill_service._app.migration import migrate
from treestill_service._explanations.queries.stored import replacements
from treestill_service._journal.audit import audit_database

pytestmark = on_both_databases


def restore(deployment, content):
    if deployment.backend == "sqlite":
        deployment.settings["data_dir"].mkdir()
        (deployment.settings["data_dir"] / "treestill.db").write_bytes(content)
    else:
        with psycopg.connect(deployment.settings["database_url"]) as connection:
            connection.execute(content)


def includes(answer, earlier):
    """A later release may add members to an answer, and must change none."""
    if isinstance(earlier, dict):
        return all(name in answer and includes(answer[name], value) for name, value in earlier.items())
    if isinstance(earlier, list):
        return len(answer) == len(earlier) and all(map(includes, answer, earlier))
    return answer == earlier


def opened(deployment, release):
    restore(deployment, gzip.decompress((release / f"{deployment.backend}.gz").read_bytes()))
    return json.loads(gzip.decompress((release / f"{deployment.backend}.expected.json.gz").read_bytes()))


def host(deployment, expected, **settings):
    server = deployment.host(signing_key=TEST_KEY.to_pem().decode(), **settings)
    server.http.headers["Authorization"] = f"Bearer {expected['key']}"
    return server


def require_a_whole_journal(deployment, server, kept=()):
    entries = [(entry["kind"], entry["subject"]) for entry in server.get("/v1/journal", limit=1000)["items"]]
    assert len(set(entries)) == len(entries)
    with deployment.database() as database:
        migrate(database)
        assert audit_database(database, [TEST_KEY.public], kept).findings == []


FIRST, *WITH_A_JOURNAL = sorted(RELEASES.iterdir())


@pytest.mark.parametrize("release", [FIRST, *WITH_A_JOURNAL], ids=lambda path: path.name)
def test_its_records_read_the_same_and_its_work_goes_on(deployment, release):
    expected = opened(deployment, release)
    server = host(deployment, expected)

    assert [path for path, earlier in expected["answers"].items() if not includes(server.get(path), earlier)] == []
    assert server.http.get(expected["kept"]["path"]).text == expected["kept"]["text"]
    assert server.get(f"{expected['kept']['path']}/replay")["mismatches"] == []
    assert [server.http.get(path).status_code for path in expected["gone"]] == [410, 410]
    assert server.explain("loans", [samples.ROW], "live")[0]["black_box"]["label"] == "default"
    assert server.http.get("/v1/models/loans/trees/live/report.html").is_success
    assert server.get(expected["queued"], wait=280)["version"] == 3
    proved = verify_bundle(server.get(f"{expected['kept']['path']}/bundle"), [TEST_KEY.public])
    assert (proved["match"], "entered later" in proved["note"]) == (True, release == FIRST)
    if release != FIRST:
        batches = [server.get(expected[which], wait=280) for which in ("interrupted_batch", "queued_batch")]
        assert [(job["status"], job["batch"]["rows"]) for job in batches] == [("succeeded", 16), ("succeeded", 2)]
        assert server.http.get("/v1/explanations?prediction_id=erased-while-queued").status_code == 410
        lines = server.http.get(f"{expected['interrupted_batch']}/explanations?format=jsonl").text.splitlines()
        assert [json.loads(line)["prediction_id"] for line in lines] == [f"part-{row}" for row in range(16)]
    require_a_whole_journal(deployment, server)


def test_the_first_releases_labels_and_links_are_indexed(deployment):
    expected = opened(deployment, FIRST)
    # Its own explanations were made without the black box, and so have no label.
    deployment.query("INSERT INTO explanations SELECT 'x', 'other', 1, NULL, created_at, NULL FROM models LIMIT 1")
    deployment.query(
        """INSERT INTO explanation_bodies VALUES ('x', '{"black_box":{"label":"older"},"supersedes":"w"}')"""
    )
    server = host(deployment, expected, workers=0)
    assert len(server.get("/v1/explanations", label="older")["items"]) == 1
    with deployment.database() as database, database.read() as connection:
        assert replacements(connection, ["w"]) == {"w": "x"}


@pytest.mark.parametrize("release", WITH_A_JOURNAL, ids=lambda path: path.name)
def test_each_of_its_explanations_has_the_same_bytes_replays_and_is_proved(deployment, release):
    expected = opened(deployment, release)
    server, texts = host(deployment, expected, workers=0), expected["explanations"] | expected["downloads"]

    assert [path for path, text in texts.items() if server.http.get(path).text != text] == []
    replays = {path: server.get(f"{path}/replay") for path in expected["explanations"]}
    assert {path: replay["mismatches"] for path, replay in replays.items() if not replay["match"]} == {}
    for path in list(expected["explanations"])[::4]:
        assert verify_bundle(server.get(f"{path}/bundle"), [TEST_KEY.public])["mismatches"] == []
    retry = {"json": expected["retries"]["requests"]["second"], "headers": {"Idempotency-Key": "second"}}
    assert server.http.post("/v1/models/loans/trees/live/explanations", **retry).text == expected["retries"]["second"]
    retry = {"json": expected["retries"]["requests"]["first"], "headers": {"Idempotency-Key": "first"}}
    assert server.http.post("/v1/models/loans/trees/live/explanations", **retry).status_code == 410
    forgotten = "SELECT first_id FROM idempotency_keys WHERE request_sha256 IS NULL"
    assert deployment.query(forgotten) == [(expected["gone"][0].rpartition("/")[2],)]
    export = server.http.get("/v1/explanations/export?format=signed").content
    assert verify_export(export.splitlines(keepends=True), [TEST_KEY.public])["faults"] == []
    del expected["checkpoint"]["unsigned"]
    require_a_whole_journal(deployment, server, [expected["checkpoint"]])
