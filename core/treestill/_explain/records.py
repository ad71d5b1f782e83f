"""An explanation as it is stored: its facts, which are worded again whenever it is read.

The journal has the hash of the words. So the layout here, and all that `Wording` does, may never change.
"""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from treestill._attribute.attributed import Legend
from treestill._base.arrays import Indices, Value
from treestill._base.errors import ConfigError
from treestill._base.limits import Limits
from treestill._explain.codes import ReasonTable
from treestill._explain.facts import Facts
from treestill._explain.format_3 import Format3
from treestill._explain.shapes import LeafFidelity, LeafTrust, Trust
from treestill._tables.column import Column
from treestill._tables.instances import InstanceReader, Instances
from treestill._tree.frozen import FrozenTree

KEY_BYTES = 12
_NUMBERS = [1e-5, 1.5e-7, 1e15, 1e16, -0.0, 0.1, 5e-324]
_SPELT = b"[0.00001,1.5e-7,1000000000000000.0,1e+16,-0.0,0.1,5e-324]"


class Heading(NamedTuple):
    """What was asked, by whom and when. The instance is `values` under `keys`, or under the model's own names."""

    id: str
    prediction_id: str | None
    created_at: str
    created_by: str | None
    stamp: Mapping[str, Any]
    values: Sequence[Any]
    keys: list[str] | None = None
    metadata: str | None = None  # As JSON, so that it keeps every digit.
    supersedes: str | None = None


def context_of(
    version: Mapping[str, Any],
    tree: FrozenTree,
    report: Trust,
    columns: Sequence[Column],
    legend: Legend | None,
    table: ReasonTable | None,
) -> bytes:
    """Return all that a version's records have in common. `version` has the members that name it."""
    trust = {name: value for name, value in report.items() if name in Trust.__annotations__}
    trust["train"] = {name: value for name, value in report["train"].items() if name == "confusion"}
    trust["leaves"] = [
        {name: value for name, value in leaf.items() if name in LeafTrust.__annotations__}
        | {
            "holdout": leaf["holdout"]
            and {n: v for n, v in leaf["holdout"].items() if n in LeafFidelity.__annotations__}
        }
        for leaf in report["leaves"]
    ]
    parts = {
        "format": 3,
        "version": version,
        "tree": tree.document,
        "report": trust,
        "columns": [{"name": column.name, "type": column.type} for column in columns],
        "legend": legend and dataclasses.asdict(legend),
        "table": table and table.document,
    }
    return orjson.dumps(parts)


def key_of(context: bytes) -> bytes:
    return hashlib.sha256(context).digest()[:KEY_BYTES]


class Recorder:
    """Packs and words the records of one context. The writer too knows only that, so both word a row alike."""

    def __init__(self, context: bytes) -> None:
        if orjson.dumps(_NUMBERS) != _SPELT:
            cure = "Install the version of it that this release of Treestill was locked with."
            raise ConfigError(f"orjson {orjson.__version__} spells numbers otherwise than stored explanations. {cure}")
        self.context, self.key, parts = context, key_of(context), orjson.loads(context)
        self._version, self._tree = parts["version"], FrozenTree(parts["tree"])
        self._format = Format3(self._tree, parts["report"], parts["legend"] and Legend(**parts["legend"]))
        self._wording = self._format.wording(parts["table"] and ReasonTable.parse(parts["table"]))
        self._reader = InstanceReader([Column(**column) for column in parts["columns"]], Limits())
        # Python takes True and 1 for equal, so such a row's typed cells are always kept beside what was sent.
        self._has_booleans = any(column.type == "boolean" for column in self._reader.columns)
        self._size = self._format.figures_type.itemsize
        self._order = _packing_order(self._format.figures_type)

    def pack(self, facts: Facts, headings: Sequence[Heading], cells: Sequence[Sequence[Value]]) -> list[bytes]:
        figures = facts.figures.view(np.uint8).reshape(len(facts), self._size).take(self._order, axis=1).tobytes()
        records = []
        for at, (heading, typed, remarks) in enumerate(zip(headings, cells, facts.remarks, strict=True)):
            is_as_sent = typed is heading.values or (not self._has_booleans and typed == heading.values)
            rest = orjson.dumps((heading[1:], None if is_as_sent else typed, remarks))
            records.append(figures[at * self._size : (at + 1) * self._size] + rest)
        return records

    def unpack(self, ids: Sequence[str], records: Sequence[bytes]) -> tuple[Facts, list[Heading]]:
        shuffled = np.frombuffer(b"".join([record[: self._size] for record in records]), np.uint8)
        figures = shuffled.reshape(len(records), self._size).take(np.argsort(self._order), axis=1)
        asked, typed, remarks = zip(*(orjson.loads(record[self._size :]) for record in records), strict=True)
        headings = [Heading(own, *rest) for own, rest in zip(ids, asked, strict=True)]
        cells = [heading.values if row is None else row for heading, row in zip(headings, typed, strict=True)]
        columns = Instances(cells, self._reader).columns
        rows = self._tree.encoder(columns, len(cells))
        return self._format.with_values(
            figures.view(self._format.figures_type)[:, 0], columns, rows, [*remarks]
        ), headings

    def texts(self, facts: Facts, headings: Sequence[Heading]) -> list[bytes]:
        """Return each explanation as JSON, as it is sent."""
        texts = []
        for heading, body in zip(headings, self._wording.explanations(facts), strict=True):
            whole = self._opening(heading, heading.metadata and orjson.Fragment(heading.metadata))
            whole.update(body)
            # Copied, as orjson's result keeps its whole buffer, which can be fifty times the text.
            texts.append(bytes(memoryview(orjson.dumps(whole))))
        return texts

    def decisions(self, facts: Facts, headings: Sequence[Heading]) -> list[dict[str, Any]]:
        """Return only what was asked, and the answers."""
        return [
            self._opening(heading, heading.metadata and orjson.loads(heading.metadata)) | answers
            for heading, answers in zip(headings, self._wording.answers(facts), strict=True)
        ]

    def letters(self, facts: Facts, headings: Sequence[Heading]) -> list[dict[str, Any]]:
        """Return only the members that a flat file shows."""
        letters, version = self._wording.letters(facts), self._version["version"]
        for letter, heading in zip(letters, headings, strict=True):
            letter.update(heading.stamp, id=heading.id, prediction_id=heading.prediction_id, version=version)
        return letters

    def _opening(self, heading: Heading, metadata: Any) -> dict[str, Any]:
        return {
            "id": heading.id,
            "prediction_id": heading.prediction_id,
            "created_at": heading.created_at,
            "created_by": heading.created_by,
            **self._version,
            **heading.stamp,
            "instance": dict(zip(heading.keys or self._reader.names, heading.values, strict=True)),
            "metadata": metadata,
            "supersedes": heading.supersedes,
        }


def _packing_order(figures: np.dtype) -> Indices:
    """Like bytes of the floats come together, an output at a time, so that zeros, exponents and repeats compress."""
    places = np.arange(figures.itemsize)

    def floats(name: str) -> Indices:
        kind, start, *_ = figures.fields[name]  # type: ignore[index]
        return places[start : start + kind.itemsize].reshape(*kind.shape, 8)

    whole = np.vstack([*map(floats, ("black_box", "production", "surrogate", "code_effects", "code_errors"))])
    by_output = np.vstack([floats("effects"), floats("errors")]).transpose(1, 2, 0)
    return np.concatenate([places[: whole.min()], whole.T.ravel(), by_output.ravel()])
