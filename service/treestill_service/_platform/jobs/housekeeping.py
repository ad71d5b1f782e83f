"""Clears up after failures. Every process does so, on a thread that no job can occupy."""

import time
from datetime import timedelta

from treestill_service._platform.database.files import collect_files
from treestill_service._platform.jobs.queries import Pulse, requeue, running_pulses
from treestill_service._platform.logs import log
from treestill_service._platform.problems import problem_of
from treestill_service._platform.scratch import full_disks, remove_abandoned_scratch
from treestill_service._platform.service import Service


class Housekeeper:
    def __init__(self, service: Service) -> None:
        self._settings, self._database = service.settings, service.database
        self._queue, self._stopping = service.queue, service.stopping

    def rescue_jobs(self) -> None:
        """Queue again each running job whose pulse has stopped.

        Silence is timed on this process's own clock, and only while the database answers. So neither a
        difference between machines' clocks nor an outage can take a job from a living worker.
        """
        silence = self._settings.job_silence_seconds
        first_seen: dict[Pulse, float] = {}
        while not self._stopping.is_set():
            try:
                with self._database.read() as connection:
                    pulses = running_pulses(connection)
                moment = time.monotonic()
                first_seen = {pulse: first_seen.get(pulse, moment) for pulse in pulses}
                for pulse, since in first_seen.items():
                    if moment - since >= silence:
                        self._rescue(pulse)
                self._queue.repair()
            except Exception as error:
                first_seen = {}
                log.warning("housekeeping_failed", code=problem_of(error).code)
            self._stopping.wait(silence / 5)

    def collect_litter(self) -> None:
        """Delete the uploads that nothing uses, and the temporary files of killed processes."""
        grace = self._settings.upload_grace_seconds
        while not self._stopping.is_set():
            try:
                remove_abandoned_scratch()
                if count := collect_files(self._database, timedelta(seconds=grace)):
                    log.info("uploads_collected", count=count)
            except Exception as error:
                log.warning("housekeeping_failed", code=problem_of(error).code)
            self._stopping.wait(min(grace / 2, 60))

    def forget_deleted(self) -> None:
        """Finish an erasure whose traces a backup kept in SQLite's log."""
        while not self._stopping.wait(1):
            try:
                if self._database.log_may_hold_deleted:
                    self._database.forget_deleted(again=True)
            except Exception as error:
                log.warning("housekeeping_failed", code=problem_of(error).code)

    def watch_disks(self) -> None:
        """Say when a disk fills and when it has room again, whether or not anything is being written."""
        were_full: set[str] = set()
        while not self._stopping.wait(1):
            full = full_disks(self._database.file)
            for disk in full - were_full:
                log.error("disk_full", disk=disk)
            for disk in were_full - full:
                log.info("disk_has_room", disk=disk)
            were_full = full

    def _rescue(self, pulse: Pulse) -> None:
        with self._database.write() as connection:
            if not requeue(connection, pulse, blameless=False):
                return
            self._queue.announce(connection, pulse.job_id)
        log.warning("job_rescued", job_id=pulse.job_id)
