"""Opens records, be they from JSON or a list of dicts."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice, pairwise
from typing import Any

import numpy as np

from treestill._base.errors import DataError
from treestill._base.wording import counted, quoted
from treestill._tables.names import nearest_name, refuse_duplicates, suggestion
from treestill._tables.raw import Body, RawTable, Request

RECORDS_CURE = 'Write a list of records such as [{"age": 41}, {"age": 29}], or one record to a line.'
_NO_RECORD = f"It is not a record: a JSON object with each key once. {RECORDS_CURE}"
_CELLS_PER_CHUNK = 50_000


def open_records(records: Callable[[], Iterable[Any]], request: Request) -> RawTable:
    """Open records that can be read again from the start, without holding them."""
    present: Counter[Any] = Counter()
    neighbours: dict[tuple[Any, Any], None] = {}
    count, shape = 0, tuple[Any, ...]()
    for number, record in enumerate(records(), 1):
        if isinstance(record, Mapping):
            if tuple(record) != shape:
                neighbours.update(dict.fromkeys(pairwise(shape := tuple(record))))
            present.update(shape)
            count += 1
        request.check_shape(number, len(present))
    if not present:
        raise DataError(f"The table has no rows: it is empty, or each entry is not a record. {RECORDS_CURE}")
    keys = _by_name(_written_order(present, neighbours))

    def chunks(features: Sequence[str], others: Sequence[str]) -> Iterator[Body]:
        wanted = {name: keys[name] for name in [*features, *others]}
        request.check_size(count * len(wanted), "has absent keys filled in and unpacks to")
        shapes = (record for record in records() if isinstance(record, Mapping))
        stand_ins = _stand_ins(shapes, wanted.values(), present, count)
        gaps: Counter[str] = Counter()
        numbered = enumerate(records(), 1)
        while some := dict(islice(numbered, 1 + _CELLS_PER_CHUNK // len(keys))):
            broken = {number: _NO_RECORD for number, record in some.items() if not isinstance(record, Mapping)}
            for number, record in some.items() if stand_ins else ():
                if number not in broken and (fault := _misspelt_key(record, stand_ins)):
                    broken[number] = fault
            rows = [record for number, record in some.items() if number not in broken]
            gaps.update(name for name, key in wanted.items() if present[key] < count for row in rows if key not in row)
            warnings = [_absence(name, absent) for name, absent in gaps.items()]
            cells = {name: np.fromiter((row.get(key) for row in rows), object) for name, key in wanted.items()}
            yield Body(cells, [number for number in some if number not in broken], warnings, broken)

    return RawTable(list(keys), chunks)


def _stand_ins(
    shapes: Iterable[Collection[Any]], wanted: Collection[Any], present: Mapping[Any, int], count: int
) -> dict[Any, set[Any]]:
    """Return, for a wanted key, the unread keys that seem to be written in its place.

    Some writers leave nulls out, so absence alone is no fault. A stand-in is never in a record with the key, and
    either resembles it or turns up only in the minority of records that lack it.
    """
    unread = present.keys() - set(wanted)
    apart = {key: set(unread) for key in wanted if present[key] < count and unread}
    for shape in shapes if apart else ():
        for key, others in apart.items():
            if others and key in shape:
                others.difference_update(shape)
    return {
        key: found
        for key, others in apart.items()
        if (found := {other for other in others if 2 * present[key] >= count or nearest_name(str(key), [str(other)])})
    }


def _misspelt_key(record: Collection[Any], stand_ins: Mapping[Any, set[Any]]) -> str | None:
    for key, others in stand_ins.items():
        if key not in record and (found := others.intersection(record)):
            return (
                f"The key {quoted(key)} is absent.{suggestion(str(key), sorted(map(str, found)))} Another key seems "
                "to stand in its place. Spell it as the other records do, with null if its value is missing."
            )
    return None


def _by_name(keys: Collection[Any]) -> dict[str, Any]:
    names = [str(key).encode(errors="replace").decode().strip() for key in keys]
    refuse_duplicates(names, "A record")
    return {name: key for name, key in zip(names, keys, strict=True) if name}


def _absence(name: str, records: int) -> str:
    return f"The key {quoted(name)} is absent from {counted(records, 'record')}, and was read as missing."


def _written_order(keys: Collection[Any], neighbours: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Put a key that the first records leave out in its place, since an unnamed input takes columns by their order."""
    sorter = TopologicalSorter[Any](dict.fromkeys(keys, ()))
    for before, after in neighbours:
        sorter.add(after, before)
    try:
        return list(sorter.static_order())
    except CycleError:  # The records keep to no one order.
        return list(keys)
