import pytest

from tests.support import samples
from treestill_service.client import Client


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(scope="session")
def retrained(server):
    """A model whose version 2 has the effect of debt reversed. Publish nothing under it."""
    server.distil("retrained")
    server.distil("retrained", samples.loan_model(debt_effect=-3.0))
    return "retrained"


@pytest.fixture
def treestill(server, shared_deployment):
    """Run the command against `server`."""
    return lambda *arguments: shared_deployment.run(*arguments, url=server.url)
