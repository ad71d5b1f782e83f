"""This release opens the databases of every release, its own included."""

import gzip
import json

import psycopg
import pytest

from tests.service.make_release_databases import RELEASES
from tests.support import samples
from tests.support.marks import on_both_databases
from treestill._assess import verify_bundle
from treestill._evidence import SigningKey
from treestill_service._actions.audit_journal import audit_database
from treestill_service._store.migration import migrate
from treestill_service._store.replacements import replacements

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


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_its_records_read_the_same_and_its_work_goes_on(deployment, release):
    restore(deployment, gzip.decompress((release / f"{deployment.backend}.gz").read_bytes()))
    expected = json.loads(gzip.decompress((release / f"{deployment.backend}.expected.json.gz").read_bytes()))
    # The releases' own explanations were made without the black box, and so have no label.
    deployment.query("INSERT INTO explanations SELECT 'x', 'other', 1, NULL, created_at, NULL FROM models LIMIT 1")
    deployment.query(
        """INSERT INTO explanation_bodies VALUES ('x', '{"black_box":{"label":"older"},"supersedes":"w"}')"""
    )
    key = SigningKey()
    server = deployment.host(signing_key=key.to_pem().decode())
    server.http.headers["Authorization"] = f"Bearer {expected['key']}"

    assert [path for path, earlier in expected["answers"].items() if not includes(server.get(path), earlier)] == []
    assert server.http.get(expected["kept"]["path"]).text == expected["kept"]["text"]
    assert server.get(f"{expected['kept']['path']}/replay")["mismatches"] == []
    assert [server.http.get(path).status_code for path in expected["gone"]] == [410, 410]
    assert server.explain("loans", [samples.ROW], "live")[0]["black_box"]["label"] == "default"
    assert server.http.get("/v1/models/loans/trees/live/report.html").is_success
    assert server.get(expected["queued"], wait=280)["version"] == 3

    assert len(server.get("/v1/explanations", label="older")["items"]) == 1
    proved = verify_bundle(server.get(f"{expected['kept']['path']}/bundle"), [key.public])
    assert (proved["match"], "entered later" in proved["note"]) == (True, True)
    with deployment.database() as database:
        with database.read() as connection:
            assert replacements(connection, ["w"]) == {"w": "x"}
        migrate(database)
        assert audit_database(database, [key.public], []).findings == []
    entries = [(entry["kind"], entry["subject"]) for entry in server.get("/v1/journal", limit=1000)["items"]]
    assert len(set(entries)) == len(entries)
