"""Notices a column that holds a category's own numbers where the model was trained on its codes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treestill._base.arrays import Columns
from treestill._base.wording import listed, quoted
from treestill._inputs.blackbox.description import InputDescription


def code_warnings(
    inputs: Sequence[InputDescription], fed: Mapping[str, Sequence[str]], columns: Columns
) -> Iterator[str]:
    """A table may lack a level, and the trees may ignore one. Both at once suggest another numbering."""
    for described in inputs:
        for position, name in enumerate(fed.get(described["name"], ())):
            codes, cells = described["usage"].get(str(position), {}).get("codes"), columns[name]
            if codes and cells.dtype != object:
                held = np.unique(cells[~np.isnan(cells)])
                absent = np.setdiff1d(codes, held).tolist()
                if absent and len(np.setdiff1d(held, codes)):
                    yield (
                        f"The model tests column {quoted(name)} for the codes {listed(codes, 8)}, but the table holds "
                        f"{held[0]:g} to {held[-1]:g}, and never {listed(absent, 8)}. If the model was trained on a "
                        "pandas category, every level may be taken for another: give the category's codes, from 0."
                    )
