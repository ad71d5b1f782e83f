"""A version's evaluations."""

from typing import Any, cast

import sqlalchemy as sa

from treestill._drift import Evaluation
from treestill_service._platform.database.connections import Database
from treestill_service._platform.database.idempotency import IdempotencyKey
from treestill_service._platform.database.paging import Part, Window
from treestill_service._platform.database.tables import evaluations, versions
from treestill_service._platform.ids import new_id, now, timestamp
from treestill_service._platform.problems import Problem
from treestill_service._versions.queries.versions import Version, load_version, lock_model, resolve
from treestill_service._versions.shapes import StoredEvaluation

_STORED = sa.select(evaluations, versions.c.model, versions.c.version).join(versions)


def record_evaluation(
    database: Database,
    version: Version,
    data_sha256: str,
    result: Evaluation,
    created_by: str | None,
    key: IdempotencyKey | None,
) -> StoredEvaluation:
    moment = now()
    record = {"id": new_id(moment), "version_id": version.id, "created_at": moment, "created_by": created_by}
    evaluation_id = str(record["id"])
    with database.write() as connection:
        lock_model(connection, version.model)
        load_version(connection, version.id)  # This raises if it has been withdrawn meanwhile.
        if key is None or key.claim(connection, [evaluation_id]):
            earlier = connection.scalar(sa.select(sa.func.count()).where(evaluations.c.version_id == version.id)) or 0
            insertion = evaluations.insert().values(**record, position=earlier + 1)
            connection.execute(insertion.values(data_sha256=data_sha256, result=result))
        else:
            (evaluation_id,) = key.recall(connection)
        return _find(connection, evaluation_id, versions.c.model == version.model)


def list_evaluations(connection: sa.Connection, model: str, ref: str, window: Window) -> Part[StoredEvaluation]:
    query = _STORED.where(evaluations.c.version_id == resolve(connection, model, ref))
    return window.fetch(connection, query, evaluations.c.position, _document)


def find_evaluation(connection: sa.Connection, model: str, ref: str, evaluation_id: str) -> StoredEvaluation:
    return _find(connection, evaluation_id, versions.c.id == resolve(connection, model, ref))


def newest_evaluation(connection: sa.Connection, version: Version) -> StoredEvaluation | None:
    own = _STORED.where(evaluations.c.version_id == version.id)
    row = connection.execute(own.order_by(evaluations.c.position.desc()).limit(1)).first()
    return None if row is None else _document(row)


def _find(connection: sa.Connection, evaluation_id: str, owner: sa.ColumnElement[bool]) -> StoredEvaluation:
    row = connection.execute(_STORED.where(evaluations.c.id == evaluation_id, owner)).first()
    if row is None:
        cure = "Leave the id out of the path to list them."
        raise Problem(404, "evaluation_not_found", f"This version has no evaluation '{evaluation_id:.60}'. {cure}")
    return _document(row)


def _document(row: sa.Row[Any]) -> StoredEvaluation:
    record = {name: getattr(row, name) for name in ("id", "model", "version", "data_sha256", "created_by")}
    return cast(StoredEvaluation, record | {"created_at": timestamp(row.created_at)} | row.result)
