"""What is handed to a reviewer: a decision's standing, its statement, and a pack of many with their bundles."""

import contextlib
import hashlib
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import IO, Any

import orjson

from treestill._base import LimitError
from treestill._evidence import MANIFEST, VersionStanding, signed, standing_when_stored
from treestill._explain import ReasonTable
from treestill._render import decision_words, statement_html, write_csv
from treestill_service._explanations.queries.proving import history_members, history_of, records_under
from treestill_service._explanations.queries.stored import ExplanationRecord, replacements
from treestill_service._explanations.replaying import Bundler
from treestill_service._journal.notary import Notary
from treestill_service._platform.callers import stop_if_abandoned
from treestill_service._platform.ids import now, timestamp
from treestill_service._platform.problems import Problem
from treestill_service._platform.service import Service
from treestill_service._versions.catalogue import Catalogue, ServedVersion
from treestill_service._versions.queries.reason_tables import table_in_force
from treestill_service._versions.queries.versions import require_model

_MOST_RECORDS = 5_000
_COLUMNS = (
    *("prediction_id", "status", "decision", "version", "approval", "gate", "waived", "notes"),
    *("created_at", "explanation_id", "superseded_by", "statement", "bundle"),
)


class Dossier:
    """For one request. What explanations share is read once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._history, self._table = cache(self._read_history), cache(self._read_table)
        self.served, self._bundlers = cache(self._serve), dict[int, Bundler]()

    def standing(self, explanation: Mapping[str, Any]) -> VersionStanding:
        is_own = "version_standing" in explanation
        history = {} if is_own else self._history(explanation["model"], explanation["version"])
        return standing_when_stored(explanation, history)

    def standing_if_known(self, explanation: Mapping[str, Any]) -> VersionStanding | None:
        """A damaged record or journal must not keep a page or an export from showing what there is."""
        with contextlib.suppress(Problem, LookupError):
            return self.standing(explanation)
        return None

    def replacement(self, explanation: Mapping[str, Any]) -> str | None:
        with self._service.database.read() as connection:
            return replacements(connection, [explanation["id"]]).get(explanation["id"])

    def statement(self, explanation: Mapping[str, Any], replaced_by: str | None) -> str:
        model = explanation["model"]
        with self._service.database.read() as connection:
            newest = table_in_force(connection, model, None)
        table, in_force = self._table(model, explanation.get("reason_codes_sha256")), self._table(model, newest)
        history, served = self._history(model, explanation["version"]), self.served(model, explanation["version"])
        hidden, version = in_force.hidden if in_force else (), (served.tree, served.report) if served else None
        return statement_html(explanation, version, history, table, hidden, replaced_by)

    def bundle(self, explanation: dict[str, Any]) -> bytes | None:
        """A withdrawn version has no tree, and so no bundle."""
        model, version, codes = explanation["model"], explanation["version"], explanation.get("reason_codes_sha256")
        if (served := self.served(model, version)) is None:
            return None
        if version not in self._bundlers:
            self._bundlers[version] = Bundler(self._service, served)
        return self._bundlers[version].bundle(explanation["id"], explanation, self._table(model, codes))

    def _read_history(self, model: str, version: int) -> dict[str, Any]:
        with self._service.database.snapshot() as connection:
            return history_members(history_of(connection, model, version))

    def _read_table(self, model: str, sha256: str | None) -> ReasonTable | None:
        with self._service.database.read() as connection:
            return self._service[Catalogue].table(connection, model, sha256)

    def _serve(self, model: str, version: int) -> ServedVersion | None:
        catalogue = self._service[Catalogue]
        try:
            with self._service.database.read() as connection:
                return catalogue.version(connection, catalogue.look_up(connection, model, str(version)))
        except Problem as problem:
            if problem.code != "version_withdrawn":
                raise
            return None


def audit_pack(service: Service, model: str, prediction_ids: Sequence[str]) -> Iterator[bytes]:
    """It is made whole, on disk, before its first byte is sent. So a failure is an error, and not half a zip."""

    def pieces() -> Iterator[bytes]:
        with tempfile.TemporaryFile() as file:
            _write_pack(service, model, prediction_ids, file)
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    rest = pieces()
    return chain([next(rest)], rest)


def _write_pack(service: Service, model: str, prediction_ids: Sequence[str], file: IO[bytes]) -> None:
    """The manifest signs every other file, so that a later release can verify it whatever its own wording."""
    wanted: dict[str, list[ExplanationRecord]] = {name: [] for name in prediction_ids}
    with service.database.read() as connection:
        require_model(connection, model)
        records = records_under(connection, model, wanted, _MOST_RECORDS + 1)
    if len(records) > _MOST_RECORDS:
        raise LimitError(f"These ids have over {_MOST_RECORDS:,} records, which one pack cannot hold. Ask for fewer.")
    for record in records:
        wanted[str(record.prediction_id)].append(record)
    key, dossier = service[Notary].signing_key(), Dossier(service)
    rows: list[dict[str, Any]] = []
    hashes: dict[str, str] = {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as pack:  # Far quicker, and a tenth larger.
        for name, own in wanted.items():
            accounts = (_account_for(dossier, record) for record in own) if own else [({"status": "unknown"}, {})]
            for row, files in accounts:
                rows.append(dict.fromkeys(_COLUMNS) | row | {"prediction_id": name})
                hashes |= _add(pack, files)
        table = write_csv([_COLUMNS, *(row.values() for row in rows)])
        hashes |= _add(pack, {"decisions.csv": table.encode()})
        claims = {"pack_format": 1, "model": model, "created_at": timestamp(now()), "public_key": key.public.pem}
        pack.writestr(MANIFEST, orjson.dumps(signed(key, "pack", claims | {"decisions": rows, "files": hashes})))


def _add(pack: zipfile.ZipFile, files: Mapping[str, bytes]) -> dict[str, str]:
    for name, content in files.items():
        pack.writestr(name, content)
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _account_for(dossier: Dossier, record: ExplanationRecord) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Files are named by the record's own id, as a prediction's may be any text."""
    stop_if_abandoned()
    row: dict[str, Any] = {"explanation_id": record.id, "version": record.version}
    row["created_at"] = timestamp(record.created_at)
    try:
        explanation = record.body and orjson.loads(record.body)
        bundle = explanation and dossier.bundle(explanation)
    except Problem as problem:  # It may have been erased while the pack was being made.
        if problem.status != 410:
            raise
        explanation = None
    if not explanation:
        return row | {"status": "erased"}, {}
    row["superseded_by"] = dossier.replacement(explanation)
    production = explanation["production"]
    answer, differs = explanation["black_box"] or production, production and production["matches"] is False
    notes = {
        "retrospective": explanation.get("retrospective"),
        f"production differs: it gave {differs and decision_words(production)}": differs,
        "needs review": explanation.get("needs_review"),
        "policy waived": (standing := dossier.standing(explanation))["waived"],
        "version withdrawn": not bundle,
    }
    row |= {**standing, "decision": answer and decision_words(answer), "notes": "; ".join(filter(notes.get, notes))}
    row |= {"status": "superseded" if row["superseded_by"] else "stored", "statement": f"statements/{record.id}.html"}
    files = {row["statement"]: dossier.statement(explanation, row["superseded_by"]).encode()}
    if bundle:
        row["bundle"] = f"bundles/{record.id}.json"
        files[row["bundle"]] = bundle
    return row, files
