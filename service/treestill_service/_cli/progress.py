"""Follows a job on standard error: with a bar on a terminal, and a line per stage in a log."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from treestill._base import TreestillError
from treestill_service._platform.jobs.shapes import Job
from treestill_service.client import Client

_WIDTH = 20


def follow_or_cancel(client: Client, job: Job, timeout: int | None) -> Job:
    """A pipeline that is stopped takes its job with it, so that nothing is promoted or stored behind its back."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        typer.echo(f"Job {job.id}", err=True)
        return follow(client, job, timeout)
    except (KeyboardInterrupt, TimeoutError) as cause:
        why = "--timeout has passed" if isinstance(cause, TimeoutError) else "Interrupted"
        typer.echo(f"{why}: cancelling the job.", err=True)
        try:
            return client.cancel(job)
        except TreestillError as error:
            if error.code != "job_finished":
                raise
            return client.job(job.id)


def follow(client: Client, job: Job, seconds: float | None = None) -> Job:
    """Return the job once it has ended, or raise `TimeoutError` after `seconds`."""
    started = time.monotonic()
    console = Console(stderr=True)
    with _bar(console) if console.is_interactive else _lines(console) as show:

        def watch(now: Job) -> None:
            show(now)
            if seconds is not None and now.finished_at is None and time.monotonic() - started > seconds:
                raise TimeoutError

        show(job)
        return client.wait(job, watch)


@contextlib.contextmanager
def _bar(console: Console) -> Iterator[Callable[[Job], None]]:
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("", total=1)
        yield lambda job: bar.update(task, completed=job.progress, description=_stage(job) + _end(job))


@contextlib.contextmanager
def _lines(console: Console) -> Iterator[Callable[[Job], None]]:
    shown: set[tuple[str, int]] = set()

    def show(job: Job) -> None:
        stage, tenths = _stage(job), int(10 * job.progress) if job.batch else 0
        if (stage, tenths) not in shown:
            shown.add((stage, tenths))
            bar = "#" * round(job.progress * _WIDTH)
            console.out(f"[{bar:{_WIDTH}}] {job.progress:4.0%} {stage}{_end(job)}", highlight=False)

    yield show


def _end(job: Job) -> str:
    end = job.batch.expected_end if job.batch and not job.finished_at else None
    return f", until about {end.astimezone():%a %H:%M %Z}" if end else ""


def _stage(job: Job) -> str:
    return job.stage or {"queued": "waiting for a worker", "running": "starting"}.get(job.status, job.status)
