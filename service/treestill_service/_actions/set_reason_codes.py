"""Gives a model a new table of reason codes, which its next explanation uses."""

from treestill._explain import ReasonTable
from treestill_service._base.documents import ReasonCodes
from treestill_service._store.database import Database
from treestill_service._store.reason_tables import find_reason_table, insert_reason_table, table_in_force, vocabulary_of
from treestill_service._store.versions import lock_model, require_model


def set_reason_codes(database: Database, model: str, table: ReasonTable, created_by: str | None) -> ReasonCodes:
    """Setting the table that is in force changes nothing."""
    with database.write() as connection:
        lock_model(connection, model)
        require_model(connection, model)
        features, subjects = vocabulary_of(connection, model)
        table.require_columns(features)
        table.require_subject(subjects)
        if table_in_force(connection, model) != table.sha256:
            insert_reason_table(connection, model, table, created_by)
        return find_reason_table(connection, model)
