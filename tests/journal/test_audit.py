"""`treestill audit` finds what the database's owner changed."""

import json
from typing import get_args

import pytest

from tests.support import samples
from tests.support.marks import on_both_databases, on_sqlite
from treestill._evidence.signatures import SigningKey
from treestill_service._journal.audit import audit_database
from treestill_service._journal.queries import tree
from treestill_service._journal.queries.tree import seal
from treestill_service._journal.shapes import EntryKind

pytestmark = on_both_databases

FIRST = "(SELECT id FROM explanations WHERE prediction_id = 'loan-0')"
CHANGES = {
    f"UPDATE explanation_bodies SET body = body || ' ' WHERE id = {FIRST}": "explanation {first} was edited",
    f"UPDATE explanation_bodies SET packed = substr(packed, 1, 99) WHERE id = {FIRST}": "{first} was edited",
    f"UPDATE explanations SET prediction_id = 'x' WHERE id = {FIRST}": "explanation {first} was edited",
    f"UPDATE explanations SET model = 'x' WHERE id = {FIRST}": "explanation {first} was edited",
    f"UPDATE explanations SET created_at = '2020-01-01 00:00:00' WHERE id = {FIRST}": "explanation {first} was edited",
    "UPDATE explanations SET created_by = 'x' WHERE prediction_id = 'loan-39'": "explanation {erased} was edited",
    f"UPDATE explanation_labels SET label = 'x' WHERE id = {FIRST}": "explanation {first} was edited: the label",
    f"DELETE FROM explanation_bodies WHERE id = {FIRST}": "explanation {first} has lost its body",
    f"DELETE FROM explanations WHERE id = {FIRST}": "explanation {first} was removed",
    "INSERT INTO explanation_bodies (id, body) VALUES ('{erased}', 'x')": "explanation {erased} has a body, though",
    "INSERT INTO explanations SELECT 'new', model, 1, 'x', created_at, 'x' FROM versions LIMIT 1": "new was inserted",
    f"DELETE FROM explanation_bodies WHERE id = {FIRST};"
    f"INSERT INTO erasures SELECT kind, {FIRST}, id FROM tombstones WHERE kind = 'explanation'": "{first} was inserted",
    f"DELETE FROM journal WHERE subject = {FIRST}; DELETE FROM explanations WHERE id = {FIRST}": "were removed",
    "UPDATE journal SET seq = 999 WHERE seq = 20; UPDATE journal SET seq = 20 WHERE seq = 21;"
    "UPDATE journal SET seq = 21 WHERE seq = 999": "reordered",
    "UPDATE journal SET model = 'x' WHERE seq = 20": "does not fit",
    "UPDATE journal SET summary = 'x' WHERE seq = 20": "cannot be read",
    "DELETE FROM journal_nodes": "stored nodes",
    "UPDATE checkpoints SET signature = NULL": "No checkpoint is signed",
    "UPDATE checkpoints SET created_at = '2020-01-01 00:00:00' WHERE id = 1": "no known key",
    "UPDATE version_bodies SET tree = tree || ' '": "version m/1 was edited",
    "UPDATE version_bodies SET fidelity = '[]'": "version m/1 was edited",
    "UPDATE version_bodies SET config = 'x'": "version m/1 was edited, and cannot be read",
    "UPDATE versions SET created_by = 'x'": "version m/2 was edited",
    "UPDATE version_tags SET value = 'x'": "tag 1 was edited",
    "UPDATE artefact_bodies SET content = 'x'": "artefact m/1/proxy was edited",
    "DELETE FROM artefact_bodies": "artefact m/1/proxy has lost",
    "DELETE FROM version_files WHERE role = 'data'": "The data file of version m/1 was removed",
    "UPDATE version_files SET sha256 = 'x'": "The model file of version m/1 was edited",
    "UPDATE file_chunks SET content = 'x'": "The model file of version m/1 was edited",
    "UPDATE files SET sha256 = NULL": "The data file of version m/1 was edited or removed",
    "UPDATE models SET last_version = 7": "model m was edited",
    "DELETE FROM models": "model m was edited",
    "UPDATE gate_runs SET passed = false": "gate_run ",
    "DELETE FROM approvals": "approval ",
    "UPDATE aliases SET version = 2": "alias m/live does not point",
    "UPDATE alias_moves SET reason = 'x'": "alias_move 1 was edited",
    "UPDATE alias_policies SET require_approval = false": "alias_policy 1 was edited",
    "UPDATE retention_policies SET explanation_days = 1": "retention_policy 1 was edited",
    "UPDATE reason_tables SET document = '[]'": "reason_table 1 was edited",
    "UPDATE descriptions SET owner = 'x'": "description 1 was edited",
    "UPDATE holds SET reason = 'x'": "hold ",
    "DELETE FROM hold_releases": "hold_release ",
    "UPDATE tombstones SET reason = 'x'": "erasure ",
}


def test_an_untouched_database_passes_with_its_erasures_and_only_with_its_own_key(books):
    kinds = {entry["kind"] for entry in books.server.get("/v1/journal", limit=1000)["items"]}
    assert kinds == set(get_args(EntryKind)) - {"drift"}  # Its entries are audited in the tests of drift.
    kept = books.saved(books.server.get("/v1/journal/checkpoint"))
    passed = books.deployment.run("audit", "--public-key", books.public_key, "--checkpoint", kept)
    assert (passed.returncode, passed.stdout[:7]) == (0, "Passed:"), passed.stdout + passed.stderr

    other = books.deployment.run("audit", "--json", "--public-key", books.saved(SigningKey().public.pem.encode()))
    assert (other.returncode, json.loads(other.stdout)["passed"]) == (1, False)
    assert books.deployment.run("audit", "--public-key", books.saved(b"no key")).returncode == 2


def test_every_change_is_found_and_named(books):
    ids = {"first": books.made[0]["id"], "erased": books.made[-1]["id"]}
    assert books.findings() == ""
    found = {change: books.findings(*change.format(**ids).split(";")) for change in CHANGES}
    assert {
        change: found[change] for change, words in CHANGES.items() if words.format(**ids) not in found[change]
    } == {}


def test_purges_of_shared_tables_and_a_withdrawal_pass(deployment):
    key = SigningKey()
    server, table = deployment.host(signing_key=key.to_pem().decode()), samples.loan_csv()
    config = {"algorithm": "cart", "stability_runs": 0, "attribution_calls": 0}
    server.distil("a", config=config)
    server.distil("b", config=config, evaluation=b"\n".join(table.splitlines()[:200]))
    for act in ("a/trees/1/purge", "b/trees/1/purge", "a/trees/1/withdraw"):
        server.post(f"/v1/models/{act}", reason="Asked for")
        server.get("/v1/journal/checkpoint")
        with deployment.database() as database:
            assert audit_database(database, [key.public], []).findings == []


def test_only_a_kept_checkpoint_shows_a_rollback(books):
    earlier = books.server.get("/v1/journal/checkpoint")["size"]
    (made,) = books.server.explain("m", [samples.ROW], black_box=False)
    kept = books.server.get("/v1/journal/checkpoint")
    del kept["unsigned"]
    rollback = [
        f"DELETE FROM journal WHERE seq > {earlier}",
        f"DELETE FROM checkpoints WHERE size > {earlier}",
        f"DELETE FROM explanations WHERE id = '{made['id']}'",
    ]
    assert books.findings(*rollback) == ""
    assert "rolled back" in books.findings(*rollback, kept=[kept])
    assert "rolled back or rewritten" in books.findings(kept=[kept | {"root": "00" * 32}])


def test_a_server_does_not_sign_what_was_rewritten(books):
    last = "(SELECT max(seq) FROM journal)"
    rewrite = f"UPDATE journal SET created_by = 'x' WHERE seq = {last}", "DELETE FROM journal_nodes"
    with books.tampered(*rewrite) as database, database.write() as connection, pytest.raises(tree.JournalDamaged):
        seal(connection, books.key)

    with books.tampered() as database, database.write() as connection:
        intruder = SigningKey()
        seal(connection, intruder, take_over=True)
        connection.exec_driver_sql(
            "INSERT INTO journal (kind, subject, record_sha256, salt, entered_later, created_at) "
            "SELECT kind, 'x', record_sha256, salt, entered_later, created_at FROM journal LIMIT 1"
        )
        seal(connection, books.key)
        assert tree.last_checkpoint(connection)["signature"] is None


@on_sqlite
def test_an_audit_makes_no_database(deployment, tmp_path):
    (tmp_path / "key.pem").write_text(SigningKey().public.pem)
    result = deployment.run("audit", "--public-key", tmp_path / "key.pem")
    assert (result.returncode, "no database" in result.stderr, (tmp_path / "data").exists()) == (2, True, False)
