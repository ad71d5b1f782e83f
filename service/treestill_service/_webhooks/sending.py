"""Sends each receiver its entries, one at a time, from whichever server holds its lease."""

import asyncio
import contextlib
import socket
import threading
import time
from datetime import datetime
from typing import Any

import httpx
import orjson

from treestill_service._journal.shapes import JournalEntry
from treestill_service._platform import metrics
from treestill_service._platform.database.connections import Database, DatabaseError
from treestill_service._platform.database.leases import Lease
from treestill_service._platform.ids import now
from treestill_service._platform.logs import log
from treestill_service._platform.problems import warning_of
from treestill_service._platform.settings import Settings
from treestill_service._webhooks import queries
from treestill_service._webhooks.receivers import Receiver

_LOOK_SECONDS = 1
_ANSWER_SECONDS = 15
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 300
_ENTRIES_AT_ONCE = 100


class Sender:
    def __init__(self, settings: Settings, database: Database, receiver: Receiver) -> None:
        self._database, self._receiver = database, receiver
        host = socket.gethostname() if settings.host == "0.0.0.0" or ":" in settings.host else settings.host
        self._own_url = str(settings.public_url or f"http://{host}:{settings.port}").rstrip("/")
        if settings.public_url and not self._own_url.endswith(settings.root_path):
            self._own_url += settings.root_path
        self._lease = Lease(database, f"webhook {receiver.name}")
        self._http = httpx.AsyncClient(timeout=None, follow_redirects=False)
        queries.enrol(database, receiver)

    def run(self, stopping: threading.Event) -> None:
        asyncio.run(self._watch(stopping))
        with contextlib.suppress(DatabaseError):
            self._lease.release()

    async def _watch(self, stopping: threading.Event) -> None:
        """Measure the lag and keep the lease, however long a delivery takes."""
        sending: asyncio.Task[None] | None = None
        while not await asyncio.to_thread(stopping.wait, _LOOK_SECONDS):
            with warning_of("webhook_interrupted", webhook=self._receiver.name):
                if sending and sending.done():
                    ended, sending = sending, None
                    ended.result()
                after, until, first = queries.backlog_of(self._database, self._receiver, 1)
                lag = (now() - datetime.fromisoformat(first[0]["created_at"])).total_seconds() if first else 0
                metrics.WEBHOOK_LAG_SECONDS.labels(self._receiver.name).set(lag)
                if after < until and self._lease.hold():
                    sending = sending or asyncio.create_task(self._catch_up())
                    continue
            if sending:
                sending.cancel()
                sending = None
        if sending:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
        await self._http.aclose()

    async def _catch_up(self) -> None:
        while (backlog := queries.backlog_of(self._database, self._receiver, _ENTRIES_AT_ONCE)).entries:
            for entry in backlog.entries:
                if not await self._deliver(entry):
                    return
                queries.advance(self._database, self._receiver, entry["seq"])
        queries.advance(self._database, self._receiver, backlog.until)

    async def _deliver(self, entry: JournalEntry) -> bool:
        """Try until it is taken, or is no longer ours to send, as after a stall. Only the answer's status is read."""
        receiver, pause = self._receiver, _FIRST_PAUSE_SECONDS
        message_id, body = f"msg_{entry['seq']}_{entry['record_sha256'][:16]}", orjson.dumps(self._message(entry))
        while queries.is_due(self._database, receiver, self._lease, entry["seq"]):
            headers = receiver.headers(message_id, int(time.time()), body)
            request = self._http.stream("POST", str(receiver.url), content=body, headers=headers)
            try:
                async with asyncio.timeout(_ANSWER_SECONDS), request as answer:
                    if answer.is_success:
                        return True
                    cause = str(answer.status_code)
            except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
                cause = type(error).__name__
            metrics.WEBHOOK_FAILURES.labels(receiver.name).inc()
            log.warning("webhook_failed", webhook=receiver.name, seq=entry["seq"], cause=cause, retry_seconds=pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        return False

    def _message(self, entry: JournalEntry) -> dict[str, Any]:
        """`text` is what a chat system shows."""
        data, kind, model, version = dict(entry), entry["kind"], entry["model"], entry["version"]
        about = f"{model} version {version}" if version else model or "Treestill"
        text = f"{about}: {entry.get('decision') or 'new ' + kind.replace('_', ' ')}."
        if kind == "drift":
            text = f"{about}: its rows {'have drifted' if entry.get('drifted') else 'no longer drift'}."
        elif kind == "gate_run":
            failed = data["failed_checks"] = queries.failed_checks(self._database, entry["subject"])
            report = data["report_url"] = f"{self._own_url}/models/{model}/trees/{version}"
            names = ", ".join(f"{check['metric']} ({check['bound']} {check['limit']:g})" for check in failed)
            names = names.replace("&", "&amp;").replace("<", "&lt;")  # A metric can name a column.
            text = f"{about} {'passed its gate' if entry.get('passed') else f'failed its gate: {names}'}. {report}"
        return {"type": kind, "timestamp": entry["created_at"], "text": text, "data": data}
