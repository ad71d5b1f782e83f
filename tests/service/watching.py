"""Ways to catch a job in the act."""

import contextlib

import psutil

from tests.support.deployment import eventually, is_alive


def model_processes(process):
    """Return the processes under `process` that hold a model."""
    found = []
    for descendant in process.descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "treestill._blackbox.child" in descendant.cmdline():
                found.append(descendant)
    return found


def mid_job(process):
    """Wait until `process` is running a job's model, and return that model's process."""
    return eventually(lambda: model_processes(process))[0]


def all_end(processes):
    eventually(lambda: not any(map(is_alive, processes)), 30)


def job_of(server, submission):
    return server.get(f"/v1/jobs/{submission.json()['id']}")


def version_numbers(server, name):
    return [version["version"] for version in server.get(f"/v1/models/{name}/trees")["items"]]
