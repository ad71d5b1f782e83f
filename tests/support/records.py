"""Records that have their ids and are not yet stored, as a batch's part has before its commit."""

from tests.support.samples import ROW
from treestill._explain import Asked, Heading, Oracle
from treestill_service._explanations.recording import record_rows
from treestill_service._platform.ids import new_ids, now, timestamp
from treestill_service._versions.catalogue import Catalogue


def unstored(server, model, prediction_ids):
    """Return the recorder of the model's first version, and a record of `ROW` for each of the ids."""
    with server.runtime.database.read() as connection:
        explaining = server.runtime[Catalogue].explaining(connection, model, "1")
    rows, moment = explaining.version.reader.read([ROW] * len(prediction_ids)), now()
    headings = [
        Heading(own, name, timestamp(moment), None, explaining.stamp, [*ROW.values()], [*ROW])
        for own, name in zip(new_ids(moment, len(rows)), prediction_ids, strict=True)
    ]
    return explaining.recorder, record_rows(explaining, rows, Asked(), Oracle(), headings, {}).records
