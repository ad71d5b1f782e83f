"""Notices a column that holds a category's own numbers where the model was trained on its codes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treestill._base.arrays import Columns
from treestill._base.wording import listed, quoted
from treestill._inputs.blackbox.description import InputDescription


def code_warnings(
    inputs: Sequence[InputDescription], fed: Mapping[str, Sequence[str]], columns: Columns
) -> Iterator[str]:
    """A table may lack a level, and the trees may ignore one. Both at once suggest another numbering.

    So do tests that all fit the codes 0 to k - 1, on a column whose k values are others.
    """
    for described in inputs:
        for position, name in enumerate(fed.get(described["name"], ())):
            codes, cells = described["usage"].get(str(position), {}).get("codes"), columns[name]
            if codes and cells.dtype != object:
                held = np.unique(cells[~np.isnan(cells)])
                absent = np.setdiff1d(codes, held).tolist()
                fit_codes = len(held) > 0 and 0 <= min(codes) <= max(codes) < len(held) <= held[-1]
                if fit_codes or (absent and len(np.setdiff1d(held, codes))):
                    never = f", and never {listed(absent, 8)}" if absent else ""
                    yield (
                        f"The model tests column {quoted(name)} for the codes {listed(codes, 8)}, but the table holds "
                        f"{held[0]:g} to {held[-1]:g}{never}. If the model was trained on a "
                        "pandas category, every level may be taken for another: give the category's codes, from 0. "
                        "If it was trained on these numbers themselves, nothing is wrong."
                    )
