"""A database with a record of every kind, and ways to change it as its owner could."""

import contextlib
import json
from dataclasses import dataclass

import pytest

from tests.support import samples
from treestill._evidence.signatures import SigningKey
from treestill_service._journal.audit import audit_database
from treestill_service._platform.database.connections import Database

WHY = {"reason": "Request 2291"}
LENIENT = {"checks": [{"metric": "holdout.r2", "min": 0}]}


@dataclass
class Books:
    deployment: object
    server: object
    key: SigningKey
    made: list

    @property
    def public_key(self):
        path = self.deployment.directory / "public.pem"
        path.write_text(self.server.http.get("/v1/journal/key").text)
        return path

    def saved(self, document):
        path = self.deployment.directory / "saved"
        path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
        return path

    @contextlib.contextmanager
    def tampered(self, *statements):
        """Yield a database in which the statements have run without triggers. Nothing is committed."""
        self.server.get("/v1/journal/checkpoint")
        with self.deployment.database() as database, database.write() as connection:
            if database.is_postgres:
                connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
            else:
                connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
                for (name,) in connection.exec_driver_sql(
                    "SELECT name FROM sqlite_master WHERE type = 'trigger'"
                ).all():
                    connection.exec_driver_sql(f"DROP TRIGGER {name}")
            for statement in statements:
                connection.exec_driver_sql(statement)
            yield _Uncommitted(connection)
            connection.rollback()

    def findings(self, *statements, kept=()):
        with self.tampered(*statements) as database:
            return "\n".join(audit_database(database, [self.key.public], kept).findings)


class _Uncommitted(Database):
    def __init__(self, connection):
        self.read = self.write = self.snapshot = lambda: contextlib.nullcontext(connection)


@pytest.fixture
def books(lasting_deployment, once):
    """Its model is `m`. Of the explanations in `made`, the last is erased. Version 2 is withdrawn."""

    def fill():
        deployment, key = lasting_deployment("books"), SigningKey()
        server = deployment.host(signing_key=key.to_pem().decode())
        server.distil("m", gate=LENIENT, tags={"commit": "abc"}, promote="live")
        server.distil("m", config={"algorithm": "cart", "stability_runs": 0, "attribution_calls": 0})
        server.post("/v1/models/m/trees/1/approvals", decision="approved", comment="Looks right")
        server.http.patch("/v1/models/m", json={"owner": "risk"}).raise_for_status()
        for path, body in {
            "aliases/live/policy": {"require_approval": True},
            "retention": {"explanation_days": 700},
            "reason-codes": {"codes": [{"code": "A", "columns": ["age"], "text": "Age"}]},
        }.items():
            server.http.put(f"/v1/models/m/{path}", json=body).raise_for_status()
        ids = [f"loan-{number}" for number in range(40)]
        made = server.explain("m", samples.loan_rows(40), "live", prediction_ids=ids, calls=0)
        server.post(f"/v1/holds/{server.post('/v1/holds', model='m', **WHY)['id']}/release")
        server.post("/v1/erasures", prediction_id=ids[-1], **WHY)
        server.post("/v1/models/m/trees/2/withdraw", **WHY)
        return Books(deployment, server, key, made)

    return once("books", fill)
