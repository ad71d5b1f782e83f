"""A server that has keys, and two kinds of browser."""

import contextlib
import re

import httpx
import pytest

from tests.pages.configs import BARE
from tests.pages.odd_model import odd_csv, odd_model
from tests.support import samples
from tests.support.keys import Keys


@pytest.fixture
def second_deployment(lasting_deployment):
    """Another shared database, for what would disturb `server`: API keys."""
    return lasting_deployment("guarded")


@pytest.fixture
def keys(second_deployment):
    with contextlib.closing(Keys(second_deployment)) as keys:
        yield keys


@pytest.fixture
def guarded(second_deployment, keys, once):
    """A server whose own client is the admin `root`. Its models `open` and `hidden` each have an explanation."""

    def start():
        root = keys.create("admin", name="root")
        server = second_deployment.host()
        server.http.headers["Authorization"] = f"Bearer {root}"
        server.root, server.jobs, server.explanations = root, {}, {}
        for model in ("open", "hidden"):
            server.jobs[model] = server.distil(model, config=BARE, promote="live")
            (server.explanations[model],) = server.explain(model, [samples.ROW], prediction_ids=["shared-id"])
        return server

    made = once("guarded", start)
    keys.secrets["root"] = made.root
    return made


@pytest.fixture
def odd(server, once):
    """The name of a multiclass model on `server` whose names all look like markup. Publish nothing under it."""
    return once("odd", lambda: server.distil("odd-names", odd_model(), odd_csv())["model"])


@pytest.fixture
def reader(server):
    """A browser that runs no script."""
    options = {"headers": {"Accept": "text/html"}, "follow_redirects": True, "timeout": 300, "trust_env": False}
    with httpx.Client(base_url=server.url, **options) as client:
        yield client


@pytest.fixture
def faults(page):
    """Collects console messages, script errors, dialogs, and requests that would leave this machine."""
    seen = []
    page.on("console", lambda message: seen.append(message.text) if message.type in ("error", "warning") else None)
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.on("dialog", lambda dialog: (seen.append(dialog.message), dialog.dismiss()))
    page.route(re.compile(r"^(?!http://127\.0\.0\.1:)"), lambda route: (seen.append(route.request.url), route.abort()))
    return seen
