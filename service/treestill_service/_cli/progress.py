"""Follows a job on standard error: with a bar on a terminal, and a line per stage in a log."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from treestill_service._documents import Job
from treestill_service.client import Client

_WIDTH = 20


def follow(client: Client, job: Job) -> Job:
    """Return the job once it has ended."""
    console = Console(stderr=True)
    if not console.is_interactive:
        return _follow_in_lines(client, job, console)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task(_stage(job), total=1)
        return client.wait(job, lambda now: bar.update(task, completed=now.progress, description=_stage(now)))


def _follow_in_lines(client: Client, job: Job, console: Console) -> Job:
    shown: set[str] = set()

    def show(now: Job) -> None:
        if _stage(now) not in shown:
            shown.add(_stage(now))
            console.out(
                f"[{'#' * round(now.progress * _WIDTH):{_WIDTH}}] {now.progress:4.0%} {_stage(now)}", highlight=False
            )

    show(job)
    return client.wait(job, show)


def _stage(job: Job) -> str:
    return job.stage or {"queued": "waiting for a worker", "running": "starting"}.get(job.status, job.status)
