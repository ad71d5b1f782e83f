"""Fixtures that run the service for real. A test that uses one runs on SQLite and again on Postgres."""

import contextlib
import os
import shutil
import subprocess
import uuid

import pytest

from tests.support import postgres
from tests.support.deployment import Deployment

BACKENDS = ["sqlite", "postgres"]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def _skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgres_url():
    """A Postgres server on which tests may create databases."""
    if url := os.environ.get(postgres.URL_VARIABLE):
        yield url
        return
    if not postgres.find_binaries():
        _skip_outside_ci(f"Postgres is not installed. Install it, or set {postgres.URL_VARIABLE}.")
    with postgres.Cluster() as cluster:
        yield cluster.url


@pytest.fixture
def private_postgres():
    """A Postgres server that one test may stop and start."""
    if not postgres.find_binaries():
        _skip_outside_ci("This test restarts Postgres, so it needs the server's binaries installed.")
    with postgres.Cluster() as cluster:
        yield cluster


@contextlib.contextmanager
def _deploy(request, directory):
    with contextlib.ExitStack() as stack:
        url = None
        if request.param == "postgres":
            url = stack.enter_context(postgres.new_database(request.getfixturevalue("postgres_url")))
        yield stack.enter_context(Deployment(directory, url))


@pytest.fixture(params=BACKENDS)
def deployment(request, tmp_path):
    """An empty database of the test's own, with nothing running on it yet."""
    with _deploy(request, tmp_path) as deployed:
        yield deployed


@pytest.fixture(scope="session", params=BACKENDS)
def shared_deployment(request, tmp_path_factory):
    """The database behind `server`."""
    with _deploy(request, tmp_path_factory.mktemp(request.param)) as deployed:
        yield deployed


@pytest.fixture(scope="session")
def server(shared_deployment):
    """A server that tests share. Keep to model names of your own, and do not stop it."""
    return shared_deployment.serve(workers=2)


@pytest.fixture(scope="session")
def loans(server):
    """The name of a model on `server` whose only version is the sample classifier's. Publish nothing under it."""
    server.distil("loans")
    return "loans"


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"model-{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session", params=BACKENDS)
def second_deployment(request, tmp_path_factory):
    """Another shared database, for what would disturb `server`: API keys."""
    with _deploy(request, tmp_path_factory.mktemp(request.param)) as deployed:
        yield deployed


@pytest.fixture
def compose():
    """The Docker Compose command. Checking a file with it needs no Docker engine."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    return _skip_outside_ci("This test needs the Docker Compose client, version 2 or later.")


# Playwright holds this thread's event loop for as long as it runs, so it must not outlast a module.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        _skip_outside_ci("This test needs a browser. Install Debian's chromium package.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        yield context.new_page()
