"""Fidelity and decisions per group of a `group_by` column, which the model need not see."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from treestill._attribute.attributor import Attributor
from treestill._base.arrays import Floats, Indices
from treestill._report.decisions import decision_rates
from treestill._report.gaps import group_gaps
from treestill._report.leaves import LEAST_ROWS_TO_JUDGE, chance_of_faring_so_badly, weakness
from treestill._report.metrics import Yardstick
from treestill._report.rows import Rows, Scored, members
from treestill._report.shapes import Group, Grouping, Metrics
from treestill._tree.encoding import factorize
from treestill._tree.frozen import FrozenTree

_MISSING, _OTHER = "(missing)", "(other)"
_MOST_GROUPS = 50
_MOST_NUMBERS_TO_NAME = 12
_BANDS = 5
# The share of reports that may call a group weak by chance, over all groups of all columns.
_FALSE_ALARMS = 0.05
# Among very many values, a rare one may identify a person, and the report outlives the table.
LEAST_ROWS_TO_NAME = 5

# A group's name, whether it pools rare values, and its rows.
Part = tuple[str, bool, Indices]


def divisions(names: Sequence[str], tree: FrozenTree, rows: Rows) -> dict[str, list[Part]]:
    """Return the groups of each of these columns that the rows have."""
    columns, kinds = rows.extra | rows.columns, {feature["name"]: feature["kind"] for feature in tree.features}
    return {name: _divide(columns[name], kinds.get(name)) for name in names if name in columns}


def groupings(
    names: Sequence[str],
    yardstick: Yardstick,
    scored: Scored,
    whole: Metrics,
    rng: np.random.Generator,
    attributor: Attributor | None = None,
) -> list[Grouping]:
    divided = divisions(names, yardstick.tree, scored.rows)
    judged = sum(len(rows) >= LEAST_ROWS_TO_JUDGE for parts in divided.values() for _, _, rows in parts)
    level = _FALSE_ALARMS / max(judged, 1)
    found: list[Grouping] = []
    for name, parts in divided.items():
        groups = _groups(parts, yardstick, scored, whole, level, rng)
        if attributor and yardstick.tree.task != "multi_output" and parts[1:]:
            gaps = group_gaps([rows for _, _, rows in parts], scored.rows, yardstick.tree, attributor, level)
            groups = [group | {"gap": gap} for group, gap in zip(groups, gaps, strict=True)]
        found.append({"column": name, "groups": groups})
    return found


def _groups(
    parts: list[Part], yardstick: Yardstick, scored: Scored, whole: Metrics, level: float, rng: np.random.Generator
) -> list[Group]:
    groups: list[Group] = []
    for value, pooled, rows in parts:
        metrics = yardstick.measure(scored.rows.outputs[rows], scored.outputs[rows], rng)
        reason = weakness(metrics, whole, yardstick, "rows")
        if reason and chance_of_faring_so_badly(yardstick, scored, rows) > level:
            reason = None
        groups.append(
            {"value": value, "pooled": pooled, "metrics": metrics, "weak": reason is not None, "weak_reason": reason}
        )
    if classes := yardstick.tree.classes:
        counts = np.array([np.sum(group["metrics"]["confusion"], axis=1) for group in groups])
        large = np.array([not (group["metrics"]["few_rows"] or group["pooled"]) for group in groups])
        for group, rates in zip(groups, decision_rates(classes, counts, large | (not large.any())), strict=True):
            group["decisions"] = rates
    return groups


def _divide(values: np.ndarray, kind: str | None) -> list[Part]:
    """`kind` is how the tree treats the column, and None if the model does not read it."""
    codes, levels = factorize(values)
    numbers = values if values.dtype.kind == "f" else None
    if numbers is not None and _is_a_quantity(numbers, len(levels), kind):
        codes, names = _bands(numbers)
        order = list(range(len(names)))
    else:
        names = [str(level) for level in levels]
        order = sorted(range(len(names)), key=lambda code: names[code] if numbers is None else float(names[code]))
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    named = counts > 0
    if len(names) > _MOST_GROUPS or 2 * len(names) > max(len(values), 2 * _MOST_NUMBERS_TO_NAME):
        named = counts >= LEAST_ROWS_TO_NAME
        named[np.argsort(-counts, kind="stable")[_MOST_GROUPS:]] = False
    other = len(names)
    rows = members(np.where(np.append(named, True)[codes], codes, other))
    labels = {code: names[code] for code in order if code in rows} | {other: _OTHER, -1: _MISSING}
    return [(label, code == other, rows[code]) for code, label in labels.items() if code in rows]


def _is_a_quantity(numbers: Floats, distinct: int, kind: str | None) -> bool:
    """Tell amounts, which are cut into bands, from codes such as a region's number."""
    if distinct <= _MOST_NUMBERS_TO_NAME:
        return False
    if kind is not None:
        return kind == "numeric"
    is_whole = np.array_equal(numbers, np.round(numbers), equal_nan=True)
    return not is_whole or distinct > min(_MOST_GROUPS, len(numbers) / LEAST_ROWS_TO_NAME)


def _bands(numbers: Floats) -> tuple[Indices, list[str]]:
    quantiles = np.nanquantile(numbers, np.arange(1, _BANDS) / _BANDS, method="lower")
    edges = sorted({float(f"{edge:.6g}") for edge in quantiles})
    spelled = [f"{edge:.12g}" for edge in edges]
    inner = [f"over {low}, up to {high}" for low, high in pairwise(spelled)]
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers))
    return codes, [f"up to {spelled[0]}", *inner, f"over {spelled[-1]}"]
