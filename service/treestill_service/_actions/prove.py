"""Adds its version's history, and the journal's proof of it all, to a bundle."""

from treestill._assess import Bundle, with_parts
from treestill_service._actions.service import Service
from treestill_service._store.journal.proving import history_members, history_of, prove
from treestill_service._store.journal.tree import JournalDamaged
from treestill_service._store.versions import Version


def with_proof(service: Service, bundle: Bundle, explanation_id: str, version: Version) -> Bundle:
    with service.database.read() as connection:
        history = history_of(connection, version)
    service.notary.try_to_seal()
    try:
        with service.database.snapshot() as connection:
            proof = prove(connection, explanation_id, version, history, service.notary.key)
    except JournalDamaged:
        proof = None
    # The columns go in as they were stored and hashed, without any default that a later release fills in.
    return with_parts(bundle, columns=version.signature["columns"], **history_members(history), proof=proof)
