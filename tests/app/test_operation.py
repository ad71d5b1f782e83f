"""Settings, start-up errors, logs and metrics."""

import json
import os
import socket
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.platform.watching import temporary_files
from tests.support import samples
from tests.support.deployment import Deployment, eventually
from tests.support.marks import on_both_databases
from tests.support.postgres import free_port
from treestill import ConfigError
from treestill_service._platform.settings import Settings


def test_a_flag_overrides_its_twin_and_sizes_take_units(monkeypatch):
    for name, value in {"PORT": "9000", "WORKERS": "3", "MAX_MODEL_BYTES": "2GiB", "DATABASE_URL": ""}.items():
        monkeypatch.setenv(f"TREESTILL_{name}", value)

    settings = Settings.load(port=9001, workers=None)
    assert (settings.port, settings.workers, settings.database_url) == (9001, 3, None)
    assert settings.limits.model_bytes == 2**31
    monkeypatch.setenv("TREESTILL_JOB_SECONDS", "soon")
    with pytest.raises(ConfigError, match="TREESTILL_JOB_SECONDS"):
        Settings.load()


def test_a_server_that_cannot_start_says_why_without_the_password(tmp_path):
    deployment = Deployment(tmp_path, forks=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        attempts = {
            "--port": ["--port", taken.getsockname()[1]],
            "postgresql://user": ["--database-url", "mysql://me:hunter2@127.0.0.1/x"],
            "Cannot open the database": ["--database-url", f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x"],
        }
        for named, flags in attempts.items():
            result = deployment.run_process("serve", *flags)
            assert result.returncode == 2
            assert named in result.stderr
            assert "hunter2" not in result.stderr
            assert "Traceback" not in result.stderr


def test_jobs_run_without_a_home_and_under_a_deep_temporary_directory(tmp_path, monkeypatch):
    # As if the package were installed by another user, which leaves Numba only the account's own cache.
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserWideCacheLocator")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    with Deployment(tmp_path / ("deep" * 30)) as deployment:
        server = deployment.serve()

        # This job loads the kernels' modules, and ends before it would compile them.
        assert server.finish(server.submit("m", b"not a model"))["error"]["code"] == "invalid_model"
        server.terminate()
        assert server.wait() == 0
        assert temporary_files(deployment) == []


def test_logs_tie_a_job_to_its_request_and_hold_no_values(deployment, name):
    server = deployment.serve()
    loans = server.distil("loans")["model"]
    secret, table = "s3cret-value", samples.loan_csv() + b"40,s3cret-value,0.5,own,north\n"
    files = {"model": ("m", samples.loan_model()), "data": ("d", table)}
    job = server.finish(
        server.http.post(f"/v1/models/{name}/distillations", files=files, headers={"x-request-id": name})
    )
    assert job["error"]["code"] == "invalid_data"
    server.explain(loans, [samples.ROW | {"home": secret}], prediction_ids=[secret])
    server.http.post(f"/v1/models/{loans}/trees/1/explanations", json={"instances": [samples.ROW | {"age": secret}]})
    server.http.get(f"/{secret}", params={"age": secret})

    eventually(lambda: any(line["job_id"] == job["id"] for line in server.events("job_failed")))
    lines = [json.loads(line) for line in server.log().splitlines()]
    ours = {line["event"]: line for line in lines if line.get("request_id") == name}
    assert ours.keys() == {"job_queued", "request", "job_started", "job_failed"}
    assert ours["job_failed"]["job_id"] == job["id"]
    assert (ours["request"]["route"], ours["request"]["status"]) == ("/v1/models/{name}/distillations", 202)
    assert secret not in server.log()


def test_a_librarys_warning_or_lost_error_is_logged_without_what_it_quotes():
    program = """
import asyncio, sys, warnings
from treestill_service._platform.logs import configure_logs
from treestill_service._platform.settings import Settings

configure_logs(Settings(log_format="json"))
warnings.warn(f"Cannot read the cell {sys.argv[1]}")
asyncio.new_event_loop().create_future().set_exception(ValueError(sys.argv[1]))
"""
    logged = subprocess.run([sys.executable, "-c", program, "s3cret"], capture_output=True, text=True).stderr

    warning, lost = map(json.loads, logged.splitlines())
    assert (warning["warning"], lost["error"]) == ("UserWarning", "ValueError")
    assert "s3cret" not in logged


@on_both_databases
def test_metrics_count_explanations_requests_and_jobs(server, loans):
    def scrape():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    requests = ("treestill_request_seconds_count", "POST", "/v1/models/{name}/trees/{ref}/explanations", "200")
    before = scrape()
    server.explain(loans, samples.loan_rows(3))
    after = scrape()

    assert after["treestill_explanations_total",] - before["treestill_explanations_total",] == 3
    assert after[requests] - before.get(requests, 0) == 1
    assert after["treestill_jobs", "succeeded"] >= 1
    assert after["treestill_database_up",] == 1
