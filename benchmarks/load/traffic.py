"""A load generator light enough to share a machine with the server: each connection sends as soon as it is answered."""

import asyncio
import itertools
import json
import math
import re
import time
from dataclasses import dataclass

import numpy as np
import uvloop

CONNECTIONS = 16

_LENGTH = re.compile(rb"content-length: (\d+)")


@dataclass(frozen=True)
class Traffic:
    latencies: list[float]
    seconds: float

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    def milliseconds(self, percentile):
        return 1000 * np.percentile(self.latencies, percentile)


def request(path, key, body=None):
    """Return the bytes of a GET, or with a body those of a POST."""
    content = b"" if body is None else json.dumps(body).encode()
    head = (
        f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content


def send(port, requests, *, seconds=math.inf, count=None, connections=CONNECTIONS):
    """Go round `requests` until the time is up or `count` are sent. Any answer but a 200 is an error."""
    supply, latencies = itertools.islice(itertools.cycle(requests), count), []

    async def converse(deadline):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for message in supply:
            sent = time.perf_counter()
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.search(head)[1]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError((head + body).decode())
            latencies.append(time.perf_counter() - sent)
            if sent > deadline:
                break
        writer.close()

    async def converse_together():
        started = time.perf_counter()
        await asyncio.gather(*(converse(started + seconds) for _ in range(connections)))
        return Traffic(latencies, time.perf_counter() - started)

    return uvloop.run(converse_together())
