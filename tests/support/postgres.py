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


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _directory_and_account():
    """Postgres and PgBouncer refuse to run as root, so root runs them as `nobody`."""
    directory = Path(tempfile.mkdtemp(prefix="treestill-postgres-"))
    if os.geteuid():
        return directory, {}
    nobody = pwd.getpwnam("nobody")
    os.chown(directory, nobody.pw_uid, nobody.pw_gid)
    return directory, {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _await_connection(url, server, log):
    while True:
        assert server.poll() is None, log.read_text()
        with contextlib.suppress(psycopg.OperationalError):
            return psycopg.connect(url).close()
        time.sleep(0.05)


@contextlib.contextmanager
def pgbouncer(database_url):
    """Yield the database's URL through PgBouncer, which gives each transaction the session that has waited longest."""
    directory, account = _directory_and_account()
    url, port = sa.make_url(database_url), free_port()
    target = psycopg.conninfo.make_conninfo(**url.translate_connect_args(username="user", database="dbname"))
    (directory / "ini").write_text(
        f"[databases]\n{url.database} = {target}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
    )
    with (directory / "log").open("wb") as log:
        server = subprocess.Popen([find_pgbouncer(), "ini"], stdout=log, stderr=log, cwd=directory, **account)
    try:
        pooled = url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        _await_connection(pooled, server, directory / "log")
        yield pooled
    finally:
        server.kill()
        server.wait()
        shutil.rmtree(directory)


class Cluster:
    """A Postgres server in a temporary directory: a new one, or a standby that `follows` another."""

    def __init__(self, *, durable=False, follows=None):
        self._binaries = find_binaries()
        self._directory, self._account = _directory_and_account()
        self.port = free_port()
        self.url = f"postgresql://treestill@127.0.0.1:{self.port}/postgres"
        self._options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-N", "200", *([] if durable else ["-F"])]
        if follows:
            making = self._spawn("pg_basebackup", "-d", follows.url, "-R", "-c", "fast", "--no-sync")
        else:
            making = self._spawn("initdb", "-U", "treestill", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        assert making.wait() == 0, (self._directory / "log").read_text()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_exception):
        self.crash()
        shutil.rmtree(self._directory)

    def start(self):
        """Not through pg_ctl, whose daemon would outlive an interrupted run."""
        self._server = self._spawn("postgres", *self._options)
        _await_connection(self.url, self._server, self._directory / "log")

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def set_read_only(self, value):
        """Refuse writes, or take them again, and keep every connection open."""
        _administer(self.url, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        _administer(self.url, "SELECT pg_reload_conf()")

    def promote(self):
        _administer(self.url, "SELECT pg_promote()")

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
