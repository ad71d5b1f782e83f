"""API keys for a deployment."""

import contextlib
import uuid

import httpx

from tests.support.deployment import eventually
from treestill_service._app.migration import open_database
from treestill_service._platform.access.queries import create_key
from treestill_service._platform.settings import Settings


class Keys:
    """Makes keys on a deployment, without starting a command for each."""

    def __init__(self, deployment):
        self._settings = Settings(**{"database_url": None} | deployment.settings)
        self._clients = []
        self.secrets = {}

    def create(self, *scopes, models=(), name=None):
        name = name or f"key-{uuid.uuid4().hex[:8]}"
        with contextlib.closing(open_database(self._settings)) as database:
            self.secrets[name] = create_key(database, name, scopes, models)
        return self.secrets[name]

    def client(self, server, key=None):
        """Return a client that sends `key`, once the server knows it."""
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(base_url=server.url, headers=headers, timeout=300, trust_env=False)
        self._clients.append(client)
        eventually(lambda: key is None or client.get("/v1/models").status_code != 401)
        return client

    def close(self):
        for client in self._clients:
            client.close()
