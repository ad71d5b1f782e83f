"""Notices a column that holds a category's own numbers or names where the model was trained on others."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from treestill._base.arrays import Columns, Floats
from treestill._base.errors import ConfigError, DataError
from treestill._base.wording import counted, listed, pasteable, quoted, telling
from treestill._blackbox.description import InputDescription
from treestill._tables.column import Column
from treestill._tables.misspellings import Spellcheck

_BY_POSITION = "A model that was trained on a pandas category takes each level's position, from 0."
_MOST_LEVELS_SHOWN = 60
_LIST_THEM = "List the levels in the order of training, under the config key 'levels'."
_LARGEST_ANONYMOUS = 99  # A larger code may be someone's number.
_MANY_MISSPELT = 0.05
_RARE = 5  # A table that has levels with fewer rows than this is likely to lack some others altogether.


def check_codes(
    inputs: Sequence[InputDescription], fed: Mapping[str, Sequence[str]], columns: Columns
) -> dict[str, str]:
    """Refuse codes that do not line up. Return a warning for each column that could be numbered either way."""
    doubts = {}
    for name, codes, are_all in _coded(inputs, fed, columns):
        held, counts = np.unique(columns[name][~np.isnan(columns[name])], return_counts=True)
        if len(held) < 2 or (held % 1).any():
            continue
        facts = (
            f"The model knows column {quoted(name)} by the codes {listed(codes, 8)}, and the table holds "
            f"{len(held):,} values from {held[0]:g} to {held[-1]:g}."
        )
        if _are_misnumbered(codes, held, counts):
            facts += f" It never holds {listed([code for code in codes if code not in held], 8)}."
            if np.abs([*codes, *held]).max() > _LARGEST_ANONYMOUS and not telling(facts, ""):
                facts = f"The model knows column {quoted(name)} by other codes than the table holds."
                raise ConfigError(f"{facts} {_BY_POSITION}", "needs_hint", cure=_LIST_THEM)
            raise ConfigError(f"{facts} {_BY_POSITION}", "needs_hint", **_cure(name, held))
        ranks_fit = 0 <= codes[0] <= codes[-1] < len(held) <= held[-1]
        if not are_all and ranks_fit and (held[0] > 0 or counts.min() >= _RARE):
            doubt = f"Until their numbering is confirmed, this version passes no gate. {_BY_POSITION}"
            doubts[name] = f"{facts} {doubt} {_cure(name, held)['cure']}"
    return doubts


def code_columns(inputs: Sequence[InputDescription], fed: Mapping[str, Sequence[str]], columns: Columns) -> list[str]:
    """Return the number columns that trees only test for equality, so that no value is high or low."""
    return [name for name, _, are_all in _coded(inputs, fed, columns) if not are_all]


def _coded(
    inputs: Sequence[InputDescription], fed: Mapping[str, Sequence[str]], columns: Columns
) -> Iterator[tuple[str, list[int], bool]]:
    """Yield each number column with its codes, and whether they are all: an encoder lists all, and trees only some."""
    for described in inputs:
        for position, name in enumerate(fed.get(described["name"], ())):
            usage, cells = described["usage"].get(str(position), {}), columns[name]
            levels = usage.get("levels", [])
            if cells.dtype == object:
                if described["dtype"] == "object":
                    _require_known_levels(name, levels, Counter(cell for cell in cells if cell is not None))
            elif levels and all(level.removeprefix("-").isdecimal() for level in levels):
                yield name, sorted(map(int, levels)), True
            elif "codes" in usage and "cuts" not in usage:
                yield name, usage["codes"], False


def _require_known_levels(name: str, levels: list[str], held: Counter[str]) -> None:
    """Very many levels may be identifiers: a later table may have none of them, and a few may be alike by chance."""
    are_few, misspelt = len(levels) <= _MOST_LEVELS_SHOWN, Counter[str]()
    spellcheck = Spellcheck([Column(name=name, type="text", known_levels=levels)], [])
    for cell, rows in held.items():
        if (found := spellcheck.of_cell(name, cell)) and found.meant:
            misspelt[found.meant] += rows
    respelled = sorted(level for level, rows in misspelt.items() if rows > held[level])
    if respelled and (are_few or misspelt.total() > _MANY_MISSPELT * held.total()):
        which = counted(len(respelled), "level")
        which = telling(listed(respelled, 12), which) if are_few else which
        fault = f"Column {quoted(name)} has {which} mostly in another case, or with other spaces or zeros"
    elif are_few and len(levels) > 1 and len(held) > 1 and held.keys().isdisjoint(levels):
        fault = f"Column {quoted(name)} has none of the model's levels" + telling(f", {listed(levels, 12)}", "")
    else:
        return
    raise DataError(f"{fault}, so the model would take its rows for unknown. Spell them as it does.", "needs_hint")


def _are_misnumbered(codes: list[int], held: Floats, counts: np.ndarray) -> bool:
    """A table may lack a level, and may have a new one. It takes both, and more than chance would give."""
    absent, beyond = np.setdiff1d(codes, held), (held > codes[-1]) | (held < codes[0])
    if not len(absent) or not beyond.any():
        return False
    if len(absent) > len(codes) / 2 and counts[beyond].sum() > counts.sum() / 2:
        return True
    is_complete = counts.min() >= _RARE
    is_run = held[-1] - held[0] == len(held) - 1
    if codes[0] == 0 and codes[-1] < len(held) <= held[-1]:  # Their ranks would have every code.
        return bool(is_complete or (held[0] == 1 and is_run))
    return bool(is_run and held[0] == 0 and absent.tolist() == [len(held)] and codes[0] == 1 and is_complete)


def _cure(name: str, held: Floats) -> dict[str, Any]:
    if len(held) > _MOST_LEVELS_SHOWN:
        return {"cure": _LIST_THEM}
    choices = [{"levels": {name: [str(int(value)) for value in held]}}]
    cure = f"List the levels in the order of training, as in the config {pasteable(**choices[0])}"
    if held[0] >= 0 and held[-1] <= _MOST_LEVELS_SHOWN:
        choices.append({"levels": {name: [str(value) for value in range(int(held[-1]) + 1)]}})
        cure += f"; or, if it was trained on these very numbers, {pasteable(**choices[1])}"
    return {"cure": cure, "choices": choices}
