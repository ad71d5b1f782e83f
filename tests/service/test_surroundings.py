"""The service runs where it is put, and what it tells an operator is true."""

from tests.support.deployment import Deployment, eventually
from tests.support.marks import on_sqlite
from treestill_service._base.settings import Settings, naming_variables


def test_serve_ignores_the_port_that_kubernetes_sets(tmp_path):
    """It gets as far as the database, which comes after the flags and before the socket."""
    result = Deployment(tmp_path).run(
        "serve", port="tcp://127.0.0.1:8000", database_url="mysql://", log_level="warning"
    )

    assert "The database URL must" in result.stderr


def test_jobs_run_from_a_working_directory_that_cannot_be_entered(deployment, tmp_path, monkeypatch):
    """Root can enter any directory, but not a deleted one."""
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    server = deployment.serve()
    monkeypatch.undo()
    (tmp_path / "gone").rmdir()

    assert server.finish(server.submit("m", b"not a model"))["error"]["code"] == "invalid_model"


def test_a_limits_error_names_the_variable(deployment):
    server = deployment.host(max_table_rows=10)

    assert server.finish(server.submit("m"))["error"]["detail"].endswith("or raise TREESTILL_MAX_TABLE_ROWS.")


def test_each_limit_is_set_by_the_variable_that_its_errors_name(monkeypatch):
    for limit in vars(Settings().limits):
        monkeypatch.setenv(naming_variables(f"the limit {limit}"), "7")
        assert getattr(Settings().limits, limit) == 7


@on_sqlite
def test_a_jobs_end_is_logged_only_once_it_is_committed(deployment):
    """A deferred foreign key lets each change of the job's status through, and then fails its commit."""
    server = deployment.serve(job_silence_seconds=1)
    deployment.query("CREATE TABLE trap (job TEXT REFERENCES jobs (id) DEFERRABLE INITIALLY DEFERRED)")
    deployment.query(
        "CREATE TRIGGER trap AFTER UPDATE OF status ON jobs WHEN OLD.status = 'running' "
        "BEGIN INSERT INTO trap VALUES ('none'); END"
    )
    submission = server.submit("m", b"not a model")

    eventually(lambda: server.events("worker_interrupted") and server.events("housekeeping_failed"))
    assert server.events("job_failed", "job_rescued") == []

    deployment.query("DROP TRIGGER trap")
    assert server.finish(submission)["status"] == "failed"
    eventually(lambda: server.events("job_failed"))
    assert [line["event"] for line in server.events("job_failed", "job_rescued")] == ["job_rescued", "job_failed"]
