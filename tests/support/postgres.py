"""A real Postgres for tests and benchmarks: one of our own on a free loopback port, or one named by the environment."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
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
        self.port = free_port()
        self.url = f"postgresql://treestill@127.0.0.1:{self.port}/postgres"
        self._options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-N", "200", *([] if durable else ["-F"])]
        initdb = self._spawn("initdb", "-U", "treestill", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        assert initdb.wait() == 0, self._log()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_exception):
        self.crash()
        shutil.rmtree(self._directory)

    def start(self):
        """Not through pg_ctl, whose daemon would outlive an interrupted run."""
        self._server = self._spawn("postgres", *self._options)
        while True:
            assert self._server.poll() is None, self._log()
            with contextlib.suppress(psycopg.OperationalError):
                return psycopg.connect(self.url).close()
            time.sleep(0.05)

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def add_database(self, name, password):
        """Make a database that lets its user in only with a password."""
        rules = self._directory / "data" / "pg_hba.conf"
        rules.write_text(f"host {name} all all scram-sha-256\n{rules.read_text()}")
        _administer(self.url, f"ALTER ROLE treestill PASSWORD '{password}'")
        _administer(self.url, "SELECT pg_reload_conf()")
        _administer(self.url, f"CREATE DATABASE {name}")

    def _spawn(self, program, *arguments):
        command = [self._binaries / program, "-D", self._directory / "data", *arguments]
        with (self._directory / "log").open("ab") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self._directory, **self._account)

    def _log(self):
        return (self._directory / "log").read_text()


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
