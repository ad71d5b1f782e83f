"""Adds its version's history, and the journal's proof of it all, to a bundle."""

from treestill._assess import Bundle, with_parts
from treestill._evidence import signed, whole_sha256
from treestill_service._actions.service import Service
from treestill_service._store.journal.proving import history_members, history_of, prove
from treestill_service._store.versions import Version


def with_proof(service: Service, bundle: Bundle, explanation_id: str, version: Version) -> Bundle:
    with service.database.snapshot() as connection:
        history = history_of(connection, version)
    key = service.notary.signing_key()
    with service.database.snapshot() as connection:
        proof, contents = prove(connection, explanation_id, version, history, key.public)
    # The columns go in as they were stored and hashed, without any default that a later release fills in.
    bundle = with_parts(bundle, columns=version.signature["columns"], **history_members(history), proof=proof)
    proof["contents"] = signed(key, "bundle", contents | {"sha256": whole_sha256(bundle)})
    return bundle
