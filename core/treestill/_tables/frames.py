"""Opens tables that are already in memory: data frames, arrays, records and dicts of columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from treestill._base.errors import DataError
from treestill._tables.names import refuse_duplicates
from treestill._tables.raw import Body, Cells, RawTable, Request, positional_names
from treestill._tables.records import open_records


def is_array(data: Any) -> bool:
    """Tell rows of bare values from tables whose columns have names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    return isinstance(data, list | tuple) and not (data and isinstance(data[0], Mapping))


def open_in_memory(data: Any, request: Request) -> RawTable:
    if isinstance(data, list | tuple) and not (data and is_array(data)):
        return open_records(lambda: data, request)
    frame = as_frame(data)
    request.check_shape(*frame.shape)
    columns = {str(label).strip(): values for label, values in frame.items()}
    refuse_duplicates([str(label).strip() for label in frame.columns], "The data frame")
    index = {
        str(label).strip(): frame.index.get_level_values(level).to_series()
        for level, label in enumerate(frame.index.names)
        if label is not None and str(label).strip() not in columns
    }
    columns = index | columns

    def chunks(features: Sequence[str], others: Sequence[str]) -> Iterator[Body]:
        yield Body({name: _cells(columns[name]) for name in [*features, *others]}, range(1, len(frame) + 1))

    return RawTable(list(columns), chunks, index_names=list(index), headerless=is_array(data), is_array=is_array(data))


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    try:
        if is_array(data):
            array = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
            if array.ndim != 2:
                raise DataError(f"An array must have rows and columns, but this one has the shape {array.shape}.")
            return pd.DataFrame(array, columns=positional_names(array.shape[1])).infer_objects()
        if isinstance(data, Mapping | np.ndarray | pd.Series | list | tuple):
            return pd.DataFrame(data)
        if hasattr(data, "__arrow_c_stream__"):
            return pa.table(data).to_pandas()
    except DataError:
        raise
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise DataError(f"The data is not a table: {error}.") from None
    raise DataError(f"The data must be a path, a data frame, an array or a list of records, not {type(data).__name__}.")


def _cells(values: pd.Series) -> Cells:
    if values.dtype.kind in "fiub" or isinstance(values.dtype, pd.StringDtype):
        try:
            return pa.chunked_array(pa.table({"cells": values.array})["cells"])
        except (pa.ArrowException, TypeError):
            pass  # Sparse columns and long doubles have no Arrow type.
    return np.where(values.isna(), None, values.to_numpy(dtype=object))
