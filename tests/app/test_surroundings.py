"""The service runs where it is put, and what it tells an operator is true."""

import contextlib
import os
import re
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import Deployment, eventually
from tests.support.marks import on_sqlite
from treestill_service._platform import scratch as disks
from treestill_service._platform.jobs import housekeeping
from treestill_service._platform.scratch import writable_cache_home
from treestill_service._platform.settings import Settings, variable_of
from treestill_service._versions import black_boxes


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
        monkeypatch.setenv(variable_of(limit), "7")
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


def metric(server, name):
    return float(re.findall(rf"(?m)^treestill_{re.escape(name)} (.*)", server.http.get("/metrics").text)[0])


@on_sqlite
def test_a_full_disk_shows_in_readiness_metrics_and_the_log(deployment):
    server = deployment.host(workers=0)
    assert metric(server, 'free_bytes{disk="temporary"}') > 2**20
    full = SimpleNamespace(f_blocks=1000, f_frsize=4096, f_bavail=1, f_bfree=1)

    with mock.patch.object(housekeeping, "log") as log:
        with mock.patch.object(disks.os, "statvfs", lambda path: full):
            assert "disk is full" in problem(server.http.get("/readyz"), 503, "storage_full")
            assert metric(server, 'free_bytes{disk="database"}') == 4096
            eventually(lambda: mock.call("disk_full", disk="database") in log.error.mock_calls)
        eventually(lambda: mock.call("disk_has_room", disk="database") in log.info.mock_calls)
    assert server.get("/readyz") == {"status": "ok"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is always full.")
def test_with_a_full_temporary_directory_the_tree_still_answers(shared_deployment, loans, tmp_path):
    server = shared_deployment.host(workers=0)
    (tmp_path / "model.onnx").symlink_to("/dev/full")
    failures = metric(server, "storage_full_total")

    with mock.patch.object(black_boxes, "scratch_directory", lambda: contextlib.nullcontext(tmp_path)):
        refused = server.http.post(f"/v1/models/{loans}/trees/1/explanations", json={"instances": [samples.ROW]})
        [answer] = server.explain(loans, [samples.ROW], black_box=False)

    problem(refused, 507, "storage_full")
    assert answer["black_box"] is None
    assert metric(server, "storage_full_total") == failures + 1
    assert server.explain(loans, [samples.ROW])[0]["black_box"] is not None
    server.kill()


def test_a_black_boxs_failure_names_the_variable_too(shared_deployment, loans):
    server = shared_deployment.host(workers=0, max_model_bytes=10)

    refused = server.http.post(f"/v1/models/{loans}/trees/1/explanations", json={"instances": [samples.ROW]})
    assert "TREESTILL_MAX_MODEL_BYTES" in problem(refused, 422, "limit_exceeded")
    server.kill()


def test_kernels_that_belong_to_another_user_are_copied(tmp_path, monkeypatch):
    (tmp_path / "growth").mkdir()
    (tmp_path / "growth" / "gram.nbi").write_text("compiled")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.R_OK)  # Root could write anywhere.

    with writable_cache_home():
        lent = Path(os.environ["NUMBA_CACHE_DIR"])
        assert (lent != tmp_path, (lent / "growth" / "gram.nbi").read_text()) == (True, "compiled")
    assert not lent.exists()
