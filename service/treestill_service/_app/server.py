"""The process that serves the API."""

import asyncio
import gc
import ipaddress
import math
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import FrameType
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from treestill._base import ConfigError
from treestill_service._app.assembly import create_app
from treestill_service._app.lifetime import Runtime
from treestill_service._platform.access.keyring import FIRST_KEY, Keyring
from treestill_service._platform.http.connections import Connection, affordable_connections, claim_descriptors
from treestill_service._platform.logs import configure_logs, log
from treestill_service._platform.scratch import place_sockets, writable_cache_home
from treestill_service._platform.settings import Settings

_TICKS_PER_CHECK = 5  # Uvicorn ticks ten times a second.
_SECONDS_PER_CHECK = _TICKS_PER_CHECK / 10


def serve(settings: Settings, when_ready: Callable[[str], None] | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C, then drain. `when_ready` is called with the URL, on a thread of its own."""
    configure_logs(settings)
    claim_descriptors()
    runtime = Runtime(settings)
    place_sockets()
    with _listen(settings, runtime.keyring) as listener, writable_cache_home(), runtime:
        server = http_server(runtime, create_app(runtime))
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info("serving", url=url, database=runtime.database.backend, workers=settings.workers)
        if when_ready:
            threading.Thread(target=when_ready, args=(url,), daemon=True).start()
        server.run([listener])
    log.info("stopped")


def http_server(runtime: Runtime, app: ASGIApp) -> uvicorn.Server:
    settings = runtime.settings
    most = affordable_connections(settings.max_connections)
    config = uvicorn.Config(
        app,
        http=cast(type[Connection], partial(Connection, patience=settings.client_seconds, most_connections=most)),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # Above the usual proxy's 60 seconds, so that the proxy is the one to close.
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
    )
    return _DrainingServer(config, runtime.stopping)


def _listen(settings: Settings, keyring: Keyring) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        address = socket.getaddrinfo(settings.host or None, settings.port, family, flags=socket.AI_PASSIVE)[0][4]
        require_keys_to_listen(str(address[0]), keyring)
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cure = "Choose another with --host or --port."
        raise ConfigError(f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. {cure}") from None


class _DrainingServer(uvicorn.Server):
    """Tells jobs and long polls of a signal at once, and leaves the process alive until they have ended."""

    def __init__(self, config: uvicorn.Config, stopping: threading.Event) -> None:
        super().__init__(config)
        self._stopping, self._checked_at = stopping, time.monotonic()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # The default has only a few threads, which some large uploads could all occupy.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        await super().startup(sockets)
        # Otherwise each full collection walks all that was imported, and stalls every request meanwhile.
        gc.freeze()
        gc.set_threshold(20_000)

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_CHECK == 0:
            now = time.monotonic()
            unattended, self._checked_at = max(0.0, now - self._checked_at - _SECONDS_PER_CHECK), now
            for connection in list(self.server_state.connections):
                cast(Connection, connection).check(now, unattended)
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._stopping.set()
        self.should_exit = True


def require_keys_to_listen(address: str, keyring: Keyring) -> None:
    """`address` is the numeric one that is about to be bound."""
    if not (keyring.by_name or keyring.issuers) and not ipaddress.ip_address(address).is_loopback:
        raise ConfigError(f"Other machines can reach {address}, so serving there needs an API key. {FIRST_KEY}")
