"""Would a row be given other reasons? Each version explains the same rows, as it would for a request."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from treestill._attribute.attributed import NONE
from treestill._attribute.attributor import Attributor
from treestill._attribute.walks import Walker
from treestill._base.arrays import Floats
from treestill._base.errors import ModelError
from treestill._base.limits import Limits
from treestill._diff.shapes import ReasonsChange
from treestill._diff.shifts import Versions
from treestill._explain.codes import ReasonTable
from treestill._explain.explainer import Asked, Explainer, Oracle
from treestill._report.probing import units_of
from treestill._report.rows import Rows
from treestill._report.version import RunningVersion
from treestill._tables.instances import InstanceReader, Instances
from treestill._tree.document import Label

_MOST_ROWS, _LEAST_ROWS, _CALLS_IN_ALL, _CELLS_IN_ALL = 1_000, 200, 300_000, 100_000
_MOST_MOVES = 10
# Each of a row's many effects is tested, and the errors are themselves estimates.
_ERRORS_OF_NOISE = 4.0
_ROUNDING = 1e-4


class Attributing(NamedTuple):
    """How a version finds its reasons. It has no `walker` after a purge, and an early one has no `attributor`."""

    attributor: Attributor | None
    walker: Walker | None
    table: ReasonTable | None


class _Told(NamedTuple):
    """`effects` and `variances` are (rows, outputs) arrays, by feature."""

    decisions: list[Label | None]
    codes: list[list[str]]
    effects: dict[str, Floats]
    variances: dict[str, Floats]


def reasons_change(
    versions: Versions, means: tuple[Attributing, Attributing], rows: tuple[Rows, Rows], order: list[int]
) -> ReasonsChange | str:
    """Return the change, or why it is not known. `order` is from `output_order`."""
    attributors = [own.attributor for own in means if own.attributor]
    if len(attributors) < len(means):
        return "One version was made before Treestill kept attributions. Distil its model again."
    affordable = min(
        min(_CALLS_IN_ALL // (one.calls + 1), _CELLS_IN_ALL // len(one.legend.groups)) for one in attributors
    )
    count = min(max(affordable, _LEAST_ROWS), _MOST_ROWS, len(rows[0]))
    try:
        old, new = (
            _tell(version, own, side.first(count)) for version, own, side in zip(versions, means, rows, strict=True)
        )
    except ModelError as error:
        return f"A black box failed while its reasons were sought ({error.code})."
    real = _real_shares(old, new, order, units_of(versions[1].tree, rows[1].outputs))
    pairs = list(zip(old.codes, new.codes, strict=True))
    first = real * [before[:1] != after[:1] for before, after in pairs]
    whole = real * [set(before) != set(after) for before, after in pairs]
    moves: dict[tuple[str | None, str | None], float] = defaultdict(float)
    for at in np.flatnonzero(first):
        moves[next(iter(old.codes[at]), None), next(iter(new.codes[at]), None)] += first[at]
    commonest = sorted(moves.items(), key=lambda move: -move[1])[:_MOST_MOVES]
    members = {label: np.array([own == label for own in new.decisions]) for label in versions[1].tree.classes or ()}
    return {
        "n": count,
        "first_changed": _share(first),
        "set_changed": _share(whole),
        "by_class": [
            {
                "class": label,
                "n": int(own.sum()),
                "first_changed": _share(first[own]) if own.any() else None,
                "set_changed": _share(whole[own]) if own.any() else None,
            }
            for label, own in members.items()
        ],
        "moves": [{"before": was, "after": now, "share": round(n) / count} for (was, now), n in commonest if round(n)],
    }


def _tell(version: RunningVersion, means: Attributing, rows: Rows) -> _Told:
    assert means.attributor is not None
    columns, names = version.black_box.signature.columns, [group["name"] for group in means.attributor.legend.groups]
    cells = ([None if cell != cell else cell for cell in rows.columns[column.name].tolist()] for column in columns)
    instances = Instances(list(zip(*cells, strict=True)), InstanceReader(columns, Limits()))
    ask = version.black_box.predict if version.can_be_asked else None
    parts = Explainer(version.tree, version.report, columns, means.attributor).in_parts(
        instances, Asked(table=means.table), Oracle(outputs=rows.outputs, ask=ask, walker=means.walker)
    )
    figures, coded = np.concatenate([facts.figures for _, facts in parts]), means.table.codes if means.table else []
    codes = [
        [names[at] if code == NONE else coded[code].code for at, code in zip(*own, strict=True) if at != NONE]
        for own in zip(figures["code_features"].tolist(), figures["codes"].tolist(), strict=True)
    ]
    effects = figures["effects"]
    variances = figures["errors"] ** 2 + (_ROUNDING * np.abs(effects).max(axis=(1, 2), keepdims=True)) ** 2
    by_feature = (dict(zip(names, part.swapaxes(0, 1), strict=True)) for part in (effects, variances))
    return _Told(list(version.tree.labels(rows.outputs)), codes, *by_feature)


def _real_shares(old: _Told, new: _Told, order: list[int], units: Floats) -> Floats:
    """Return, for each row, how much of a change in its reasons is real: from 0 to 1.

    All of it is, if its decision changed or an effect moved further than sampling can move it. The other rows' moves
    are part noise. But a row's effects add up to its output, so the sum of their moves has none, and shows how large
    the real moves are. The chance that a move swaps two reasons is in proportion to its size.
    """
    names, nothing = old.effects | new.effects, np.zeros((len(old.codes), len(order)))
    moves = np.array([new.effects.get(name, nothing) - old.effects.get(name, nothing)[:, order] for name in names])
    noise = np.array([new.variances.get(name, nothing) + old.variances.get(name, nothing)[:, order] for name in names])
    is_clear = np.array([before != after for before, after in zip(old.decisions, new.decisions, strict=True)])
    is_clear |= (moves**2 > _ERRORS_OF_NOISE**2 * noise).any(axis=(0, 2))
    unclear = moves[:, ~is_clear] / units
    real, seen = np.linalg.norm(unclear.sum(axis=0)), np.linalg.norm(unclear)
    return np.where(is_clear, 1.0, min(float(real / seen), 1.0) if seen else 0.0)


def _share(counts: Floats) -> float:
    """Of whole rows, so that what is left of rounding is 0."""
    return round(counts.sum()) / len(counts)
