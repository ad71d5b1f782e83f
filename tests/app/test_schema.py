"""The migrations, and what the database itself guarantees."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from tests.support import samples
from tests.support.marks import on_both_databases
from treestill_service._platform.database.tables import metadata

pytestmark = on_both_databases


def test_the_last_migration_matches_the_tables(server, shared_deployment):
    options = {"include_name": lambda name, kind, _: kind != "table" or not name.startswith("procrastinate_")}
    with shared_deployment.database() as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
        inspector = sa.inspect(connection)
        for table in metadata.tables.values():
            assert inspector.get_pk_constraint(table.name)["constrained_columns"] == table.primary_key.columns.keys()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE versions SET sha256 = 'x'",
        "UPDATE version_bodies SET tree = '{}'",
        "UPDATE explanations SET prediction_id = 'x'",
        "UPDATE explanation_bodies SET body = '{}'",
        "UPDATE file_chunks SET position = position",
        "DELETE FROM versions",
        "DELETE FROM explanations",
    ],
)
def test_the_database_refuses_to_rewrite_history(server, shared_deployment, loans, statement):
    server.explain(loans, [samples.ROW], black_box=False)

    with pytest.raises(sa.exc.IntegrityError, match="immutable"):
        shared_deployment.query(statement)


def test_migrate_prepares_a_database_and_refuses_one_from_a_later_release(deployment):
    result = deployment.run("migrate")
    assert (result.returncode, result.stdout) == (0, "The database is at schema 0009.\n")
    assert deployment.query("SELECT id FROM jobs") == []

    deployment.query("UPDATE alembic_version SET version_num = '9999'")
    result = deployment.run("migrate")
    assert result.returncode == 2
    assert "later release" in result.stderr


@pytest.mark.parametrize("revision", ["27a6a30d7c24", "0003"])
def test_another_applications_database_is_named_and_left_alone(deployment, revision):
    (deployment.directory / "data").mkdir()
    deployment.query("CREATE TABLE alembic_version (version_num TEXT)")
    deployment.query(f"INSERT INTO alembic_version VALUES ('{revision}')")

    for command in ("migrate", "rotate-signing-key"):
        result = deployment.run(command)
        assert (result.returncode, "another application's tables" in result.stderr) == (2, True)
    assert deployment.query("SELECT * FROM alembic_version") == [(revision,)]


def test_a_journal_entry_can_only_be_numbered_once_and_lose_its_salt(deployment):
    deployment.run("migrate")
    columns = "kind, subject, record_sha256, salt, body_salt, entered_later, created_at"
    deployment.query(f"INSERT INTO journal ({columns}) VALUES ('version', 'm/1', 'x', 'a', 'b', false, '2026-01-01')")
    deployment.query("UPDATE journal SET seq = 0, body_salt = NULL")
    for statement in (
        "UPDATE journal SET seq = 1",
        "UPDATE journal SET salt = 'new'",
        "UPDATE journal SET body_salt = 'new'",
        "UPDATE journal SET kind = 'x'",
        "DELETE FROM journal",
    ):
        with pytest.raises(sa.exc.IntegrityError, match="immutable"):
            deployment.query(statement)
