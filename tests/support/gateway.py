"""Debian's nginx, with the manual's own recipe for a path prefix."""

import contextlib
import re
import socket
import subprocess
from pathlib import Path

from tests.support.deployment import eventually

NGINX = Path("/usr/sbin/nginx")
_MANUAL = Path(__file__).parents[2] / "docs" / "access.md"


@contextlib.contextmanager
def gateway(server, port, directory):
    """Yield the address at which `server` is behind /explain."""
    [location] = re.findall(r"```nginx\n(.*?)```", _MANUAL.read_text(), re.DOTALL)
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"server {{ listen 127.0.0.1:{port}; {location.replace('http://127.0.0.1:8000', server.url)} }}"
    config = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {site} }}"
    (directory / "nginx.conf").write_text(config)

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(is_listening)
            yield f"http://127.0.0.1:{port}/explain"
        finally:
            process.kill()
