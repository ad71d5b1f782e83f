"""From typed rows to records that are ready to store, be they a request's or a file's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treestill._base import TreestillError
from treestill._explain import Asked, Heading, Oracle
from treestill._tables import Instances
from treestill_service._explanations.queries.stored import last_decisions
from treestill_service._explanations.queries.storing import Record, records_of
from treestill_service._platform.callers import stop_if_abandoned
from treestill_service._platform.database.bodies import packed_facts, unpacked_facts
from treestill_service._platform.database.connections import Connection
from treestill_service._versions.catalogue import Explaining, ServedVersion

# More rows than this keep no texts, which are ten times their records. They are worded again as they are sent.
_TEXTS_KEPT = 500
_COUNTED = np.dtype([("review", "u2"), ("agrees", "i1"), ("matches", "i1")])


@dataclass
class Recorded:
    """`figures` has the few facts that are counted."""

    records: list[Record] = field(default_factory=list)
    texts: list[bytes] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    figures: list[np.ndarray] = field(default_factory=list)

    def figure(self, name: str) -> np.ndarray:
        return np.concatenate([part[name] for part in self.figures] or [np.zeros(0, np.int64)])


def record_rows(
    explaining: Explaining,
    rows: Instances,
    asked: Asked,
    oracle: Oracle,
    headings: Sequence[Heading],
    warnings: dict[int, list[str]],
) -> Recorded:
    """`warnings` are of the request's own, by row."""
    recorder, recorded, classes = explaining.recorder, Recorded(), explaining.version.tree
    for part, facts in explaining.explainer.in_parts(rows, asked, oracle):
        stop_if_abandoned()
        for at in warnings.keys() & range(part.start, part.stop):
            facts.remarks[at - part.start].setdefault("warnings", []).extend(warnings[at])
        texts = recorder.texts(facts, headings[part])
        bodies = packed_facts(recorder, recorder.pack(facts, headings[part], rows.cells[part]))
        outputs = facts.figures["black_box"]
        labels = np.where(np.isnan(outputs[:, 0]), None, np.array(classes.labels(outputs), dtype=object))  # type: ignore[call-overload]
        stored = explaining.version.stored
        recorded.records += records_of(stored.model, stored.version, headings[part], labels, texts, bodies)
        recorded.texts += texts if len(rows) <= _TEXTS_KEPT else ()
        recorded.sizes += map(len, texts)
        recorded.figures.append(facts.figures[["review", "agrees", "matches"]].astype(_COUNTED))
    return recorded


def worded(explaining: Explaining, records: Sequence[Record]) -> Iterator[bytes]:
    for start in range(0, len(records), _TEXTS_KEPT // 5):
        columns, bodies = zip(*records[start : start + _TEXTS_KEPT // 5], strict=True)
        unpacked = explaining.recorder.unpack([one["id"] for one in columns], [*map(unpacked_facts, bodies)])
        yield from explaining.recorder.texts(*unpacked)


def second_row_warnings(
    connection: Connection, explaining: Explaining, headings: Sequence[Heading], rows: Instances
) -> dict[int, list[str]]:
    """Warn of each row whose prediction id last had another. That row is not quoted: it may be erased alone."""
    version, warnings = explaining.version, {}
    if not (wanted := {heading.prediction_id for heading in headings if heading.prediction_id}):
        return {}
    last = {
        name: (earlier.get("id"), cells_of(version, earlier.get("instance")))
        for name, earlier in last_decisions(connection, version.stored.model, wanted).items()
    }
    for at, (heading, cells) in enumerate(zip(headings, rows.cells, strict=True)):
        if not heading.prediction_id:
            continue
        earlier_id, earlier = last.get(heading.prediction_id, (None, None))
        if earlier_id not in (None, heading.supersedes) and earlier != cells:
            warnings[at] = [
                f"This prediction_id already has an explanation of a different row: {earlier_id}. Both are kept. "
                "If this one replaces it, send that id in 'supersedes'."
            ]
        last[heading.prediction_id] = heading.id, cells
    return warnings


def cells_of(version: ServedVersion, instance: Any) -> Sequence[Any] | None:
    try:
        return version.reader.read([instance]).cells[0]
    except TreestillError:  # It was for a version with other features.
        return None
