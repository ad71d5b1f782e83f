"""Clears up after failures. Every process does so, on threads that no job can occupy."""

import time
from datetime import timedelta

from treestill_service._platform.database.files import collect_files
from treestill_service._platform.jobs.queries import Pulse, running_pulses
from treestill_service._platform.logs import log
from treestill_service._platform.problems import warning_of
from treestill_service._platform.scratch import full_disks, remove_abandoned_scratch
from treestill_service._platform.service import Service


def rescue_jobs(service: Service) -> None:
    """Queue again each running job whose pulse has stopped.

    Silence is timed on this process's own clock, and only while the database answers. So neither a
    difference between machines' clocks nor an outage can take a job from a living worker.
    """
    silence = service.settings.job_silence_seconds
    first_seen: dict[Pulse, float] = {}
    while not service.stopping.is_set():
        earlier, first_seen = first_seen, {}
        with warning_of("housekeeping_failed"):
            with service.database.read() as connection:
                pulses = running_pulses(connection)
            moment = time.monotonic()
            for pulse in pulses:
                if moment - earlier.get(pulse, moment) >= silence and service.requeue(pulse, blameless=False):
                    log.warning("job_rescued", job_id=pulse.job_id)
            service.queue.repair()
            first_seen = {pulse: earlier.get(pulse, moment) for pulse in pulses}
        service.stopping.wait(silence / 5)


def collect_litter(service: Service) -> None:
    """Delete the uploads that nothing uses, and the temporary files of killed processes."""
    grace = service.settings.upload_grace_seconds
    while not service.stopping.is_set():
        with warning_of("housekeeping_failed"):
            remove_abandoned_scratch()
            if count := collect_files(service.database, timedelta(seconds=grace)):
                log.info("uploads_collected", count=count)
        service.stopping.wait(min(grace / 2, 60))


def forget_deleted(service: Service) -> None:
    """Finish an erasure whose traces a backup kept in SQLite's log."""
    while not service.stopping.wait(1):
        with warning_of("housekeeping_failed"):
            if service.database.log_may_hold_deleted:
                service.database.forget_deleted(again=True)


def watch_disks(service: Service) -> None:
    """Say when a disk fills and when it has room again, whether or not anything is being written."""
    were_full: set[str] = set()
    while not service.stopping.wait(1):
        full = full_disks(service.database.file)
        for disk in full - were_full:
            log.error("disk_full", disk=disk)
        for disk in were_full - full:
            log.info("disk_has_room", disk=disk)
        were_full = full
