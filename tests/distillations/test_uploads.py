"""Uploads: streamed, limited, stored once, and never left half-stored."""

import hashlib
import json
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.platform.watching import begin_request, temporary_files
from tests.support import samples
from tests.support.api import problem
from tests.support.deployment import eventually
from tests.support.marks import on_both_databases
from treestill_service._platform.database.files import read_file

MEGABYTE = 2**20
PART = b'--x\r\nContent-Disposition: form-data; name="model"; filename="m"\r\n\r\n'


def refusal(connection):
    response = connection.getresponse()
    document = json.load(response)
    connection.close()
    assert (response.status, document["code"]) == (413, "limit_exceeded")
    return document["detail"]


def test_input_past_a_limit_is_refused_without_being_read(deployment):
    limits = {"max_model_bytes": "1MiB", "max_table_bytes": "20MiB", "max_request_bytes": "1KiB"}
    server = deployment.serve(**limits, max_instances=3, max_table_rows=700)
    submit, predict = "/v1/models/m/distillations", "/v1/models/m/trees/1/predictions"

    assert "20 MB for 'data'" in refusal(begin_request(server, submit, 10**12))
    assert "TREESTILL_MAX_REQUEST_BYTES" in refusal(begin_request(server, predict, 10**9, "application/json"))
    unfinished = begin_request(server, submit, 30 * MEGABYTE)
    unfinished.send(PART + bytes(MEGABYTE + 100_000))
    assert "1 MB for 'model'" in refusal(unfinished)
    of_unknown_length = server.http.post(predict, content=iter([b" " * 600] * 2))
    problem(of_unknown_length, 413, "limit_exceeded")
    assert deployment.query("SELECT id FROM files") == temporary_files(deployment) == []

    assert "700" in server.finish(server.submit("m", data=samples.loan_csv(701)))["error"]["detail"]
    server.distil("m")
    assert "3" in problem(server.http.post(predict, json={"instances": [samples.ROW] * 4}), 413, "limit_exceeded")


@on_both_databases
def test_uploads_leave_nothing_behind_unless_a_job_or_version_needs_them(deployment):
    server = deployment.serve(workers=0, max_queued_jobs=2, upload_grace_seconds=2)
    broken = begin_request(server, "/v1/models/m/distillations", 10 * MEGABYTE)
    broken.send(PART + bytes(2 * MEGABYTE))
    eventually(lambda: temporary_files(deployment))
    broken.close()
    eventually(lambda: not temporary_files(deployment))
    assert deployment.query("SELECT id FROM files") == deployment.query("SELECT id FROM jobs") == []

    wanted, cancelled = server.submit("m"), server.submit("m", data=samples.loan_csv(seed=9))
    assert len(deployment.query("SELECT id FROM files")) == 3  # The model is stored once.
    full = server.submit("m")
    problem(full, 429, "queue_full")
    assert int(full.headers["retry-after"]) > 0

    assert server.post(f"{cancelled.headers['location']}/cancel")["status"] == "cancelled"
    eventually(lambda: len(deployment.query("SELECT id FROM files")) == 2)
    deployment.host()
    assert server.finish(wanted)["status"] == "succeeded"
    assert server.finish(server.submit("m", b"not a model"))["status"] == "failed"
    eventually(lambda: len(deployment.query("SELECT id FROM files")) == 2)
    assert len(deployment.query("SELECT file_id FROM file_chunks")) == 2
    assert server.explain("m", [samples.ROW])[0]["black_box"] is not None
    assert server.get(cancelled.headers["location"])["attempts"] == 0


@on_both_databases
def test_a_large_upload_is_streamed_and_explanations_flow_meanwhile(deployment, name):
    worker, server = deployment.host(), deployment.serve(workers=0)
    loans = worker.distil("loans")["model"]
    content = os.urandom(MEGABYTE + 1) * 96
    process, answered_while_storing = psutil.Process(server.pid), 0
    server.explain(loans, [samples.ROW])
    before = peak = process.memory_info().rss

    with ThreadPoolExecutor(1) as threads, deployment.database() as database:

        def is_storing():
            with database.read() as connection:
                return connection.exec_driver_sql("SELECT id FROM files WHERE sha256 IS NULL").first() is not None

        upload = threads.submit(server.submit, name, content)
        while not upload.done():
            was_storing = is_storing()
            server.explain(loans, [samples.ROW])
            answered_while_storing += was_storing and is_storing()
            peak = max(peak, process.memory_info().rss)
        assert b"".join(read_file(database, hashlib.sha256(content).hexdigest())) == content

    assert answered_while_storing >= 3
    assert peak - before < len(content) / 2
    assert server.finish(upload.result())["error"]["code"] == "invalid_model"


@on_both_databases
def test_what_a_killed_server_had_stored_of_an_upload_is_collected(deployment):
    server = deployment.serve(workers=0)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(server.submit, "m", os.urandom(MEGABYTE) * 64)
        eventually(lambda: deployment.query("SELECT file_id FROM file_chunks"))
        server.kill()

    deployment.serve(upload_grace_seconds=1)
    eventually(lambda: not (deployment.query("SELECT id FROM files") or temporary_files(deployment)))
    assert deployment.query("SELECT file_id FROM file_chunks") == []


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit a running process's file size.")
def test_a_full_disk_is_named_and_leaves_nothing_half_stored(deployment):
    server = deployment.serve(workers=0, upload_grace_seconds=1)
    process = psutil.Process(server.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (3 * MEGABYTE, resource.RLIM_INFINITY))

    assert "disk is full" in problem(server.submit("m", os.urandom(4 * MEGABYTE)), 507, "storage_full")
    if deployment.backend == "sqlite":  # Each file fits in the temporary directory, but not both in the database.
        problem(server.submit("m", os.urandom(2 * MEGABYTE), os.urandom(2 * MEGABYTE)), 507, "storage_full")

    process.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    eventually(lambda: not deployment.query("SELECT id FROM files"))
    assert deployment.query("SELECT file_id FROM file_chunks") == deployment.query("SELECT id FROM jobs") == []
    assert temporary_files(deployment) == []
    assert server.submit("m").status_code == 202


def test_a_form_without_files_may_be_url_encoded(server, name):
    server.distil(name)
    path = f"/v1/models/{name}/distillations"
    fields = {"base": "1", "config": '{"algorithm": "cart", "stability_runs": 0}', "tags": '{"by": "Zoë & co"}'}

    assert server.finish(server.http.post(path, data=fields))["version"] == 2

    version = server.get(f"/v1/models/{name}/trees/2")
    assert (version["tree"]["algorithm"], version["tags"]) == ("cart", {"by": "Zoë & co"})
    problem(server.http.post(path, data={"model": "loans.onnx"}), 422, "missing_file")
    problem(server.http.post(path, data={"data": "1" * 2**21}), 415, "unsupported_media_type")
