"""Deleting leaves nothing behind, and takes nothing that is still needed."""

import hashlib
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil

from tests.governance.test_erasure import WHY, on_disk, stored_form
from tests.support.deployment import eventually, is_alive
from tests.support.marks import on_postgres, on_sqlite
from tests.support.samples import ROW
from treestill_service._platform.database.files import Upload, collect_files, read_file, store_file, touch_file
from treestill_service._platform.jobs.queries import insert_job
from treestill_service._platform.scratch import remove_abandoned_scratch, scratch_directory

READER = """
import sqlite3, sys
backup = sqlite3.connect(sys.argv[1], isolation_level=None)
backup.execute("BEGIN")
print(backup.execute("SELECT count(*) FROM explanations").fetchall(), flush=True)
sys.stdin.read()
"""


@on_postgres
def test_a_file_is_not_collected_from_under_a_submission(deployment, tmp_path):
    deployment.run("migrate")
    (tmp_path / "file").write_bytes(b"shared")
    sha256 = hashlib.sha256(b"shared").hexdigest()
    with deployment.database() as database, ThreadPoolExecutor(1) as thread:
        store_file(database, Upload(path=tmp_path / "file", name="file", sha256=sha256, size=6))
        with database.write() as connection:
            touch_file(connection, sha256)
            insert_job(connection, "distillation", "long", "m", {}, {"data": sha256}, created_by=None, request_id=None)
            collected = thread.submit(collect_files, database, timedelta(0), sha256)
            waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            eventually(lambda: deployment.query(waiting))
        assert (collected.result(), b"".join(read_file(database, sha256))) == (0, b"shared")


@on_sqlite
def test_a_withdrawn_versions_model_stops(server, name, unforked_models):
    server.distil(name)
    before = set(psutil.Process().children())
    server.explain(name, [ROW], calls=0)
    (model,) = set(psutil.Process().children()) - before
    server.post(f"/v1/models/{name}/trees/1/withdraw", **WHY)
    eventually(lambda: not is_alive(model))


@on_sqlite
def test_an_erasure_does_not_wait_for_a_backup_and_is_finished_after_it(server, shared_deployment, loans, name):
    stored = stored_form(shared_deployment, server.explain(loans, [ROW], prediction_ids=[name], black_box=False)[0])
    command = [sys.executable, "-c", READER, shared_deployment.settings["data_dir"] / "treestill.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as backup:
        backup.stdout.readline()
        # Waiting for the reader would take SQLite's whole patience, which is 30 seconds.
        assert server.http.post("/v1/erasures", json={"prediction_id": name, **WHY}, timeout=20).json()["erased"] == 1
        assert on_disk(shared_deployment, stored)
    eventually(lambda: not on_disk(shared_deployment, stored))


def test_a_half_removed_directory_goes_and_one_in_use_or_of_another_program_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for file in ("treestill-scratch-killed/upload", "pymp-ours/treestill", "pymp-theirs/listener"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).touch()
    with scratch_directory() as in_use:
        remove_abandoned_scratch()
        assert set(tmp_path.iterdir()) == {in_use, tmp_path / "pymp-theirs"}
