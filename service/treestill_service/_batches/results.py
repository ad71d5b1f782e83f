"""A batch's explanations and its rejected rows, as files that are written while they are sent."""

import io
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import orjson

from treestill._render import write_csv
from treestill_service._batches.queries import explained_rows, rejected_rows, score_output_of
from treestill_service._batches.shapes import TableFormat
from treestill_service._explanations.packing import Dossier
from treestill_service._platform.database.bodies import members_of, texts_of
from treestill_service._platform.service import Service

Rows = Iterator[list[dict[str, Any]]]

_RANKS = range(1, 5)
_ROWS_PER_GROUP = 10_000
_STANDING = {"approval": "string", "gate": "string", "waived": "bool"}
# Each column's Arrow type. A class is text, so that the file has one shape for every model.
_COLUMNS = {
    "row": "int64",
    "prediction_id": "string",
    "decision": "string",
    "score": "double",
    **{f"reason_{rank}": "string" for rank in _RANKS},
    **{f"reason_code_{rank}": "string" for rank in _RANKS},
    **{f"reason_certain_{rank}": "bool" for rank in _RANKS},
    "reasons_for": "string",
    "reasons_from": "string",
    "needs_review": "bool",
    "production_matches": "bool",
    "tree_agrees": "bool",
    "warnings": "string",
    "version": "int64",
    "explanation_id": "string",
    **{f"version_standing_{name}": kind for name, kind in _STANDING.items()},
}
_REJECTION_COLUMNS = {"row": "int64", "prediction_id": "string", "detail": "string"}


def explanations_file(service: Service, job_id: str, form: TableFormat) -> Iterator[bytes]:
    """JSON Lines has each explanation whole, as it is stored. The others are flat."""
    if form == "jsonl":
        texts = explained_rows(service.database, job_id, texts_of)
        return ("".join(f"{body}\n" for _, body in part).encode() for part in texts)
    output, dossier = score_output_of(service.database, job_id), Dossier(service)
    parts = explained_rows(service.database, job_id, partial(members_of, which="letters"))
    rows = ([_flat_row(number, body, output, dossier) for number, body in part] for part in parts)
    return _WRITERS[form](_COLUMNS, rows)


def rejections_file(service: Service, job_id: str, form: TableFormat) -> Iterator[bytes]:
    return _WRITERS[form](_REJECTION_COLUMNS, rejected_rows(service.database, job_id))


def _flat_row(number: int, body: Mapping[str, Any], output: int, dossier: Dossier) -> dict[str, Any]:
    """The decision and the score are never the tree's: without the black box's or production's, they are empty."""
    answer, production = body["black_box"] or body["production"], body["production"]
    count = 0 if body["attributions"] else len(body["reason_features"])
    # The tree's reasons open with any caveat, or are one, and the flat table must not lose it.
    caveats = [] if body["attributions"] else body["reasons"][: len(body["reasons"]) - count]
    row = {
        "row": number,
        "prediction_id": body["prediction_id"],
        "decision": answer and answer["label"],
        "score": answer and _score(answer, output),
        "reasons_for": body["reasons_for"],
        "reasons_from": "black_box" if body["attributions"] else "tree",
        "needs_review": body["needs_review"],
        "production_matches": production and production["matches"],
        "tree_agrees": body["agrees"],
        "warnings": " ".join([*caveats, *body["warnings"]]) or None,
        "version": body["version"],
        "explanation_id": body["id"],
        **{f"version_standing_{name}": value for name, value in (dossier.standing_if_known(body) or {}).items()},
    }
    for code in body["reason_codes"]:
        rank = code["rank"]
        row[f"reason_{rank}"], row[f"reason_code_{rank}"] = code["text"], code["code"]
        row[f"reason_certain_{rank}"] = code["certain"]
    if count:
        row |= {f"reason_{rank}": sentence for rank, sentence in enumerate(body["reasons"][-count:], 1)}
    return row


def _score(answer: Mapping[str, Any], index: int) -> float:
    """Of two classes the second's probability, of more the decision's, and a regressor's output at `index`."""
    output: list[float] = answer["output"]
    if answer["label"] is None:
        return output[index]
    return output[1] if len(output) == 2 else max(output)


def _with_classes_as_text(row: dict[str, Any]) -> dict[str, Any]:
    """Not for CSV, where the class -1 would then be marked as a formula."""
    return row | {name: str(row[name]) for name in ("decision", "reasons_for") if row.get(name) is not None}


def _as_csv(columns: Mapping[str, str], parts: Rows) -> Iterator[bytes]:
    yield write_csv([columns]).encode("utf-8-sig")  # Without the mark, Excel misreads accents and ±.
    for rows in parts:
        yield write_csv(map(row.get, columns) for row in rows).encode()


def _as_json_lines(_columns: Mapping[str, str], parts: Rows) -> Iterator[bytes]:
    return (b"".join(orjson.dumps(row) + b"\n" for row in rows) for rows in parts)


def _as_parquet(columns: Mapping[str, str], parts: Rows) -> Iterator[bytes]:
    import pyarrow as pa  # Serving does without it otherwise.
    import pyarrow.parquet as pq

    schema, sink = pa.schema(columns.items()), io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        group: list[Any] = []
        for rows in parts:
            group.append(pa.RecordBatch.from_pylist(list(map(_with_classes_as_text, rows)), schema))
            if sum(map(len, group)) >= _ROWS_PER_GROUP:
                writer.write_table(pa.Table.from_batches(group, schema))
                group.clear()
                yield _drained(sink)
        writer.write_table(pa.Table.from_batches(group, schema))
    yield _drained(sink)


def _drained(sink: io.BytesIO) -> bytes:
    """The writer counts its own position, so what has been sent need not be kept."""
    held = sink.getvalue()
    sink.truncate(sink.seek(0))
    return held


_WRITERS = {"csv": _as_csv, "jsonl": _as_json_lines, "parquet": _as_parquet}
