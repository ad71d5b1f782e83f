"""Ways to catch a job or a request in the act."""

import contextlib
import http.client

import psutil

from tests.support.deployment import eventually, is_alive


def model_processes(process):
    """Return the processes under `process` that hold a model."""
    found = []
    for descendant in process.descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            command = descendant.cmdline()
            is_nursery = command[-1:] == ["nursery"] and descendant.parent().cmdline() != command
            if "treestill._blackbox.child" in command and not is_nursery:
                found.append(descendant)
    return found


def mid_job(process):
    """Wait until `process` is running a job's model, and return that model's process.

    The model must loop for ever, or be kept by `holding_models`: a job that can end may do so unseen.
    """
    return eventually(lambda: model_processes(process))[0]


def all_end(processes):
    eventually(lambda: not any(map(is_alive, processes)), 30)


def job_of(server, submission):
    return server.get(f"/v1/jobs/{submission.json()['id']}")


def version_numbers(server, name):
    return [version["version"] for version in server.get(f"/v1/models/{name}/trees")["items"]]


def begin_request(server, path, length, content_type="multipart/form-data; boundary=x", method="POST"):
    """Send the headers of a request, and none of its body."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.putrequest(method, path)
    connection.putheader("Content-Type", content_type)
    connection.putheader("Content-Length", length)
    connection.endheaders()
    return connection


def temporary_files(deployment):
    return list((deployment.directory / "tmp").glob("treestill-scratch-*"))
