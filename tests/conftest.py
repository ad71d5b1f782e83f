"""Fixtures that run the service for real. They use SQLite, unless the test has a mark of `tests.support.marks`."""

import contextlib
import os
import shutil
import subprocess
import sys
import uuid
from unittest import mock

import psutil
import pytest

from tests.support import drafts, model_forks, postgres, samples
from tests.support.deployment import Deployment, eventually, is_alive
from treestill_service.client import Client

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_COMPILER = "TESTS_COMPILER"
_WITHOUT_KERNELS = ("tables", "evidence")
_SLOWEST = ("cli", "app", "platform", "pages", "governance")


def _skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _short_cuts(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "drafts"
    shared.mkdir(exist_ok=True)
    model_forks.install()
    with (
        model_forks.forking_models() as address,
        mock.patch.dict(os.environ, {model_forks.VARIABLE: address, drafts.VARIABLE: str(shared)}),
    ):
        yield


@pytest.fixture
def unforked_models(monkeypatch):
    """Start each model's process as a user's would be: a new interpreter, and a child of this process."""
    monkeypatch.delenv(model_forks.VARIABLE)


@pytest.fixture(scope="session")
def postgres_url(_kept):
    """A Postgres server on which tests may create databases. It outlasts those that are kept on it."""
    if url := os.environ.get(postgres.URL_VARIABLE):
        return url
    if not postgres.find_binaries():
        _skip_outside_ci(f"Postgres is not installed. Install it, or set {postgres.URL_VARIABLE}.")
    return _kept[1].enter_context(postgres.Cluster()).url


@pytest.fixture
def private_postgres():
    """A Postgres server that one test may stop and start."""
    if not postgres.find_binaries():
        _skip_outside_ci("This test restarts Postgres, so it needs the server's binaries installed.")
    with postgres.Cluster() as cluster:
        yield cluster


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("databases")
        unmarked = os.environ.get("TREESTILL_TEST_DATABASES", "sqlite").split(",")
        metafunc.parametrize("backend", mark.args if mark else unmarked)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """With several workers, one process compiles the kernels for all, while they collect and test what needs none."""
    if not config.getoption("numprocesses", None) or "PYTEST_XDIST_WORKER" in os.environ:
        return (yield)
    with subprocess.Popen([sys.executable, "-m", "treestill_service._app.warm_up"]) as compiler:
        os.environ[_COMPILER] = str(compiler.pid)
        status = yield
    return status or compiler.returncode


def pytest_runtest_setup(item):
    if item.path.parent.name not in _WITHOUT_KERNELS and _COMPILER in os.environ:
        compiler = psutil.Process(int(os.environ.pop(_COMPILER)))
        eventually(lambda: not is_alive(compiler), 1800)


def pytest_collection_modifyitems(items):
    """The files that start processes are the slowest, so no worker should be left with one at the end."""
    ranks = {folder: rank for rank, folder in enumerate((*_WITHOUT_KERNELS, *_SLOWEST))}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


@contextlib.contextmanager
def _deploy(request, backend, directory):
    with contextlib.ExitStack() as stack:
        url = None
        if backend == "postgres":
            url = stack.enter_context(postgres.new_database(request.getfixturevalue("postgres_url")))
        yield stack.enter_context(Deployment(directory, url, forks=True))


@pytest.fixture
def deployment(request, backend, tmp_path):
    """An empty database of the test's own, with nothing running on it yet."""
    with _deploy(request, backend, tmp_path) as deployed:
        yield deployed


@pytest.fixture(scope="session")
def _kept():
    with contextlib.ExitStack() as stack:
        yield {}, stack


@pytest.fixture
def once(_kept, backend):
    """Return `make()`, which is called once per name and backend. A session fixture would be remade at each switch."""

    def keep(name, make):
        if (name, backend) not in _kept[0]:
            _kept[0][name, backend] = make()
        return _kept[0][name, backend]

    return keep


@pytest.fixture
def lasting_deployment(request, backend, once, _kept, tmp_path_factory):
    """Return the database of this name, which lasts for the session."""

    def deploy():
        return _kept[1].enter_context(_deploy(request, backend, tmp_path_factory.mktemp(backend)))

    return lambda name: once(f"{name} deployment", deploy)


@pytest.fixture
def shared_deployment(lasting_deployment):
    """The database behind `server`."""
    return lasting_deployment("shared")


@pytest.fixture
def server(shared_deployment, once):
    """A server that tests share. Keep to model names of your own, and do not stop it."""
    return once("server", lambda: shared_deployment.host(workers=2))


@pytest.fixture
def loans(server, once):
    """The name of a model on `server` whose only version is the sample classifier's. Publish nothing under it."""
    return once("loans", lambda: server.distil("loans")["model"])


@pytest.fixture
def retrained(server, once):
    """A model whose version 2 has the effect of debt reversed. Publish nothing under it."""
    once(
        "retrained", lambda: [server.distil("retrained", samples.loan_model(debt_effect=effect)) for effect in (3, -3)]
    )
    return "retrained"


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture
def treestill(server, shared_deployment):
    """Run the command against `server`."""
    return lambda *arguments: shared_deployment.run(*arguments, url=server.url)


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"model-{uuid.uuid4().hex[:10]}"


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


@pytest.fixture(scope="module")
def _window(browser):
    """A new window costs far more than a tab. The blank tab keeps this one open."""
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        context.new_page()
        yield context


@pytest.fixture
def page(_window):
    with _window.new_page() as tab:
        yield tab
    _window.clear_cookies()
