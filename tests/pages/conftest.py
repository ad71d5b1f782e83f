"""A server that has keys."""

import contextlib

import pytest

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
            server.jobs[model] = server.distil(model, promote="live")
            (server.explanations[model],) = server.explain(model, [samples.ROW], prediction_ids=["shared-id"])
        return server

    made = once("guarded", start)
    keys.secrets["root"] = made.root
    return made
