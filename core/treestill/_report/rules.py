"""Checks the config's `prohibited` and `expected_directions` on the black box itself."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from treestill._attribute.ensemble.model import Ensemble
from treestill._attribute.ensemble.suspects import Cells, Suspects, Unfinished
from treestill._base.arrays import Floats, Indices
from treestill._base.config import Config
from treestill._base.errors import ConfigError
from treestill._base.wording import listed, percent, quoted
from treestill._blackbox.signature import Signature
from treestill._report.probing import (
    Predict,
    ask_what_if,
    cells_of,
    noise_of,
    rows_at_quantiles,
    rows_of_levels,
    set_to,
    swapped,
    units_of,
)
from treestill._report.rows import Rows
from treestill._report.section_shapes import BrokenRule, Example, ProvedRule
from treestill._tables.names import match_names, suggestion
from treestill._tables.schema import FeatureGroup
from treestill._tree.encoding import level_of
from treestill._tree.frozen import FrozenTree

_ROWS_ON_A_GRID, _ROWS_SHUFFLED = 200, 10_000
_QUANTILES = np.linspace(0, 1, 33)
_MOST_LEVELS, _MOST_SUSPECTS = 100, 500
# A fall this many times the rounding of one output is no longer rounding, even summed over a large ensemble.
_ROUNDINGS = 10


@dataclass(frozen=True)
class Rules:
    """The rules that the black box could break. It cannot rely on a column that it does not read."""

    prohibited: list[FeatureGroup]
    directions: dict[str, Literal["up", "down"]]
    unread: list[ProvedRule]


def read_rules(config: Config, signature: Signature, groups: Sequence[FeatureGroup]) -> Rules:
    """Refuse a name that is not in the table, since a misspelt rule would pass every gate."""
    columns = {column.name: column for column in signature.columns}
    features: dict[str, FeatureGroup] = {name: {"name": name, "columns": [name]} for name in columns}
    for group in groups:
        # A one-hot column cannot change without the others of its set.
        features |= {name: group | {"name": name} for name in group["columns"] if "levels" in group}
        features[group["name"]] = group

    unread: list[ProvedRule] = []

    def matched(
        key: Literal["prohibited", "expected_directions"], names: Collection[str], known: list[str]
    ) -> dict[str, str]:
        found = match_names(dict.fromkeys(names), [*known, *signature.ignored_columns])
        for name in names:
            if name not in found:
                hint = suggestion(name, [*known, *signature.ignored_columns])
                raise ConfigError(f"Config key '{key}' names {quoted(name)}, which is not a column of the table.{hint}")
            if (own := found[name]) not in known:
                unread.append({"feature": own, "rule": key, "detail": f"The black box does not read {own}."})
        return {name: found[name] for name in names if found[name] in known}

    wanted = config.expected_directions or {}
    if wanted and signature.task not in ("regression", "binary"):
        raise ConfigError("Config key 'expected_directions' needs a model with one output, or with two classes.")
    directions = {own: wanted[name] for name, own in matched("expected_directions", wanted, list(columns)).items()}
    for name in directions:
        if columns[name].type == "text":
            raise ConfigError(
                f"Config key 'expected_directions' names {quoted(name)}, which holds text and has no order."
            )
    prohibited = matched("prohibited", config.prohibited or (), list(features)).values()
    return Rules([features[name] for name in prohibited], directions, unread)


def check_rules(
    rules: Rules, tree: FrozenTree, predict: Predict, reference: Rows, unnamed: Collection[str], model: Ensemble | None
) -> tuple[list[BrokenRule], list[ProvedRule]]:
    """Return the rules that some row breaks, and those that no row can. A rule may be in neither list."""
    trial, broken, proved = _Trial(tree, predict, reference, unnamed), [], [*rules.unread]
    ways: list[tuple[FeatureGroup, Literal["up", "down"] | None]] = [(group, None) for group in rules.prohibited]
    ways += [({"name": name, "columns": [name]}, way) for name, way in rules.directions.items()]
    for group, way in ways:
        name, pairs, is_finished = group["name"], list[tuple[Cells, Cells]](), True
        if found := [*(trial.of_direction(name, way) if way else trial.of_prohibition(group))]:
            broken += found
        elif model:
            known, sign = reference.first(_ROWS_SHUFFLED).columns, {"up": 1, "down": -1, None: 0}[way]
            try:
                pairs += islice(Suspects(model, known, group["columns"], sign), _MOST_SUSPECTS)
            except Unfinished:
                is_finished = False
            if pairs:
                broken += trial.of_suspects(name, way, pairs)
            elif is_finished:
                rule: Any = "expected_directions" if way else "prohibited"
                kept = f"goes the other way as {name} rises" if way else f"depends on {name}"
                proved.append({"feature": name, "rule": rule, "detail": f"No tree or term of the black box {kept}."})
    return broken, proved


@dataclass(frozen=True)
class _Trial:
    tree: FrozenTree
    predict: Predict
    reference: Rows
    unnamed: Collection[str]

    def of_prohibition(self, group: FeatureGroup) -> Iterator[BrokenRule]:
        """A shuffle finds a use that few rows meet, and a grid one that few values trigger."""
        name, cells = group["name"], cells_of(self.reference.columns, group)
        rows = self.reference.first(_ROWS_SHUFFLED)
        grid = np.unique(np.concatenate([self._grid(self.reference.columns[own]) for own in group["columns"]]))
        answers = ask_what_if(self.predict, rows, [swapped(rows, group["columns"])])
        if not (gaps := self._gaps(rows, answers)).any():
            rows, answers = self._on_a_grid(group["columns"], grid)
            gaps = self._gaps(rows, answers)
        if gaps.any():
            change, row = np.unravel_index(gaps.argmax(), gaps.shape)
            example = _example(rows.numbers[row], None, np.array([rows.outputs[row], answers[change, row]]))
            if cells is not None and name not in self.unnamed:
                example = self._widest_move(rows.take(np.array([row])), group["columns"], grid, cells) or example
            is_member = "levels" in group and name in group["columns"]
            subject = f"the one-hot set of {name}" if is_member else name
            share = float(gaps.any(axis=0).mean())
            detail = (
                f"The black box relies on {subject}, which is prohibited: changing it alone moves the output on "
                f"{percent(share, in_prose=True)} of {len(rows):,} rows. {self._in_words(example)}"
            )
            yield {"feature": name, "rule": "prohibited", "detail": detail, "share": share, "example": example}

    def of_direction(self, name: str, way: Literal["up", "down"]) -> Iterator[BrokenRule]:
        """Row by row, since a mean curve can go the right way while some rows go the other."""
        cells = self.reference.columns[name]
        grid = rows_at_quantiles(cells.astype(np.float64), _QUANTILES)
        rows, answers = self._on_a_grid([name], grid)
        rising = answers[..., -1] * (1 if way == "up" else -1)
        falls = np.nan_to_num(np.fmax.accumulate(rising, axis=0) - rising)
        breaks = (falls > _ROUNDINGS * noise_of(self.reference.outputs)[-1]).any(axis=0)
        if breaks.any():
            later, row = np.unravel_index(falls.argmax(), falls.shape)
            points = [np.nanargmax(rising[:later, row]), later]
            example = _example(rows.numbers[row], cells[grid[points]], answers[points, row])
            share = float(breaks.mean())
            detail = (
                f"The black box should go {way} as {name} rises, but somewhere goes the other way on "
                f"{percent(share, in_prose=True)} of {len(rows):,} rows. {self._in_words(example)}"
            )
            yield {"feature": name, "rule": "expected_directions", "detail": detail, "share": share, "example": example}

    def of_suspects(self, name: str, way: str | None, pairs: list[tuple[Cells, Cells]]) -> Iterator[BrokenRule]:
        """Ask about rows made to reach the paths that probing missed. Any use of a prohibited column is a breach."""
        rows = self.reference.take(np.arange(len(pairs)) % len(self.reference))
        sides = [{column: cells.copy() for column, cells in rows.columns.items()} for _ in range(2)]
        for row, pair in enumerate(pairs):
            for side, cells in zip(sides, pair, strict=True):
                for column, cell in cells.items():
                    side[column][row] = cell
        answers = ask_what_if(self.predict, rows, sides)
        falls = (answers[0] - answers[1])[:, -1] * (1 if way == "up" else -1)
        gaps = np.nan_to_num(falls if way else np.abs(answers[0] - answers[1]).max(axis=1), nan=-1.0)
        row = int(gaps.argmax())
        if gaps[row] > (_ROUNDINGS * noise_of(self.reference.outputs)[-1] if way else -1.0):
            is_named = name in rows.columns and name not in self.unnamed
            values = np.concatenate([side[name][[row]] for side in sides]) if is_named else None
            example = _example(rows.numbers[row], values, answers[:, row])
            fault = (
                f"should go {way} as {name} rises, but does not" if way else f"relies on {name}, which is prohibited,"
            )
            moved = [column for column in pairs[row][0] if column != name]
            detail = f"The black box {fault} on a path that none of the rows tried takes."
            detail += f" It is reached by setting {listed(moved, 20, joiner='and')}." if moved else ""
            rule: Any = "expected_directions" if way else "prohibited"
            detail += f" {self._in_words(example)}"
            yield {"feature": name, "rule": rule, "detail": detail, "share": 0.0, "example": example}

    def _widest_move(self, row: Rows, columns: list[str], grid: Indices, cells: Any) -> Example | None:
        """Pick two values by their outputs alone, so that the example does not tell which value the row has."""
        answers = ask_what_if(self.predict, row, [set_to(self.reference, columns, donor, 1) for donor in grid])
        gaps = np.array([self._gaps(replace(row, outputs=answer), answers)[:, 0] for answer in answers])
        if not gaps.any():
            return None
        ends = sorted(np.unravel_index(gaps.argmax(), gaps.shape), key=lambda end: answers[end, 0, -1])
        return _example(row.numbers[0], cells[grid[ends]], answers[ends, 0])

    def _grid(self, cells: Any) -> Indices:
        commonest = rows_of_levels(cells, _MOST_LEVELS)
        if cells.dtype.kind != "f" or len(commonest) < _MOST_LEVELS:
            return commonest
        return np.r_[rows_at_quantiles(cells, _QUANTILES), np.flatnonzero(np.isnan(cells))[:1]]

    def _on_a_grid(self, columns: list[str], donors: Indices) -> tuple[Rows, Floats]:
        rows = self.reference.first(_ROWS_ON_A_GRID)
        changes = [set_to(self.reference, columns, donor, len(rows)) for donor in donors]
        return rows, ask_what_if(self.predict, rows, changes)

    def _gaps(self, rows: Rows, answers: Floats) -> Floats:
        """Return (changes, rows): how far an output moved, or 0 if by no more than rounding."""
        gaps, outputs = np.abs(answers - rows.outputs), self.reference.outputs
        spread = units_of(self.tree, outputs)
        return (np.where(gaps > _ROUNDINGS * noise_of(outputs), gaps, 0.0) / np.where(np.isinf(spread), 1, spread)).max(
            2
        )

    def _in_words(self, example: Example) -> str:
        before, after = np.array(example["outputs"])
        output = 1 if self.tree.task == "binary" else int(np.abs(after - before).argmax())
        what = f"P({self.tree.classes[output]})" if self.tree.classes else self.tree.document["outputs"][output]
        values = [_spelled(value) for value in example.get("values", ())]
        change = f"going from {values[0]} to {values[1]}" if values else "another row's value"
        digits = next((n for n in range(3, 17) if f"{before[output]:.{n}g}" != f"{after[output]:.{n}g}"), 17)
        moved = f"from {before[output]:.{digits}g} to {after[output]:.{digits}g}"
        return f"In row {example['row']}, {change} takes {what} {moved}."


def _spelled(value: float | str | None) -> str:
    return "missing" if value is None else quoted(value) if isinstance(value, str) else str(level_of(value))


def _example(number: int, cells: Any, outputs: Floats) -> Example:
    """The report outlives the table, so it points to a row and does not copy it."""
    example: Example = {"row": int(number), "outputs": outputs.tolist()}
    if cells is not None:
        is_number = cells.dtype.kind == "f"
        example["values"] = [float(cell) if is_number and cell == cell else level_of(cell) for cell in cells]
    return example
