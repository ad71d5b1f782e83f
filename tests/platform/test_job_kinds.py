"""Artefacts, and the queue's own endings."""

import asyncio
import contextlib
import threading

from tests.support import samples
from tests.support.marks import on_both_databases, on_postgres
from treestill_service._distillations.job import DISTILLATION
from treestill_service._platform.jobs.queue import postgres as procrastinate_queue
from treestill_service._versions.queries.artefacts import Artefact, find_artefact, insert_artefact
from treestill_service._versions.queries.versions import resolve


@on_both_databases
def test_a_purge_takes_the_personal_artefacts_and_a_withdrawal_all(server, name):
    table = samples.loan_table().assign(customer=name).to_csv(index=False).encode()
    server.distil(name, data=table)
    made = [Artefact(kind=kind, format=1, personal=kind == "rows", content=b"\0\xff") for kind in ("rows", "counts")]
    with server.runtime.database.write() as connection:
        version_id = resolve(connection, name, "1")
        for artefact in made:
            insert_artefact(connection, version_id, artefact)

    def stored():
        with server.runtime.database.read() as connection:
            return [find_artefact(connection, version_id, artefact.kind) for artefact in made]

    assert stored() == made
    assert server.distil(name, data=table)["reused"]
    server.post(f"/v1/models/{name}/trees/1/purge", reason="Retention")
    assert stored() == [None, made[1]]
    server.post(f"/v1/models/{name}/trees/1/withdraw", reason="Retention")
    assert stored() == [None, None]


@on_postgres
def test_a_worker_is_replaced_even_if_it_loses_its_cancellation(deployment, monkeypatch):
    started = threading.Event()

    async def miss_one_cancellation(app, **options):
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(procrastinate_queue.procrastinate.App, "run_worker_async", miss_one_cancellation)
    # One lane, so that the one failure below is the one that this worker sees.
    monkeypatch.setattr("treestill_service._app.lifetime.JOB_KINDS", [DISTILLATION])
    server = deployment.host()
    assert started.wait(60)

    def fail_once():
        monkeypatch.undo()
        raise procrastinate_queue.psycopg.OperationalError

    monkeypatch.setattr(server.runtime.database, "ping", fail_once)
    assert server.distil("m")["version"] == 1
