"""A real Postgres for tests and benchmarks: one of our own on a free loopback port, or one named by the environment."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import sqlalchemy as sa

URL_VARIABLE = "TREESTILL_TEST_POSTGRES_URL"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_binaries():
    """Return the directory of the newest installed server, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Cluster:
    """A Postgres server in a temporary directory. Postgres refuses to run as root, so root runs it as `nobody`."""

    def __init__(self, *, durable=False):
        self._binaries = find_binaries()
        self._directory = Path(tempfile.mkdtemp(prefix="treestill-postgres-"))
        self._account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._directory, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        port = free_port()
        self.url = f"postgresql://treestill@127.0.0.1:{port}/postgres"
        self._options = f"-p {port} -h 127.0.0.1 -k '' -c fsync={'on' if durable else 'off'} -c max_connections=200"
        self._run("initdb", "-U", "treestill", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_exception):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self._directory / "log", "-o", self._options)

    def stop(self, mode="immediate"):
        """`immediate` is a crash, and `fast` an administrator's restart."""
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def _run(self, program, *arguments):
        command = [self._binaries / program, "-D", self._directory / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd=self._directory, **self._account)


@contextlib.contextmanager
def new_database(server_url):
    """Yield the URL of an empty database, and drop it afterwards."""
    name = f"treestill_test_{uuid.uuid4().hex[:12]}"
    _administer(server_url, f"CREATE DATABASE {name}")
    try:
        yield sa.make_url(server_url).set(database=name).render_as_string(hide_password=False)
    finally:
        _administer(server_url, f"DROP DATABASE {name} WITH (FORCE)")


def _administer(server_url, statement):
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(statement)
