"""Opens records, be they from JSON or a list of dicts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from treestill._base.errors import DataError
from treestill._base.wording import counted, quoted
from treestill._inputs.tables.names import refuse_duplicates
from treestill._inputs.tables.raw import Body, RawTable, Request

RECORDS_CURE = 'Write a list of records such as [{"age": 41}, {"age": 29}], or one record to a line.'


def open_records(records: Iterable[Any], request: Request) -> RawTable:
    columns: dict[Any, list[Any]] = {}
    absent: dict[Any, int] = {}
    neighbours: dict[tuple[Any, Any], None] = {}
    count, has_gaps = 0, False
    for count, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise DataError(f"Row {count} is {quoted(record)}, not a record. {RECORDS_CURE}")
        if record.keys() != columns.keys():
            has_gaps = count > 1
            request.check_shape(columns=len(columns.keys() | record.keys()))
            for key in record:
                if key not in columns:
                    columns[key], absent[key] = [None] * (count - 1), count - 1
            for key in columns.keys() - record.keys():
                columns[key].append(None)
                absent[key] += 1
            request.check_size(count * len(columns), "has absent keys filled in and unpacks to")
        if has_gaps or count == 1:
            neighbours.update(dict.fromkeys(pairwise(record)))
        for key, value in record.items():
            columns[key].append(value)
        request.check_shape(rows=count)
    order = _written_order(columns, neighbours)
    names = [str(key).encode(errors="replace").decode().strip() for key in order]
    refuse_duplicates(names, "A record")
    keys = {name: key for name, key in zip(names, order, strict=True) if name}

    def load(wanted: Sequence[str]) -> Body:
        warnings = [
            f"The key {quoted(name)} is absent from {counted(absent[keys[name]], 'record')}, and was read as missing."
            for name in wanted
            if absent[keys[name]]
        ]
        cells = {name: np.fromiter(columns[keys[name]], dtype=object, count=count) for name in wanted}
        return Body(cells, range(1, count + 1), warnings)

    return RawTable(list(keys), load)


def _written_order(keys: Collection[Any], neighbours: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Put a key that the first records leave out in its place, since an unnamed input takes columns by their order."""
    sorter = TopologicalSorter[Any](dict.fromkeys(keys, ()))
    for before, after in neighbours:
        sorter.add(after, before)
    try:
        return list(sorter.static_order())
    except CycleError:  # The records keep to no one order.
        return list(keys)
