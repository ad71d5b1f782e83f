"""Would a row be given other reasons? Each version explains the same rows, as it would for a request."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from treestill._attribute.attributed import NONE
from treestill._attribute.attributor import Attributor
from treestill._attribute.walks import Walker
from treestill._base.arrays import Floats, Mask
from treestill._base.errors import ModelError
from treestill._base.limits import Limits
from treestill._diff.shapes import ReasonsChange
from treestill._explain.codes import ReasonTable
from treestill._explain.explainer import Asked, Explainer, Oracle
from treestill._report.rows import Rows
from treestill._report.version import RunningVersion
from treestill._tables.instances import InstanceReader, Instances
from treestill._tree.document import Label

_MOST_ROWS, _LEAST_ROWS, _CALLS_IN_ALL, _CELLS_IN_ALL = 1_000, 200, 300_000, 100_000
_MOST_MOVES = 10
_ROWS_IF_PURGED = 1_000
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
    versions: tuple[RunningVersion, RunningVersion],
    means: tuple[Attributing, Attributing],
    rows: tuple[Rows, Rows],
    order: list[int],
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
    is_real = _beyond_noise(old, new, order)
    pairs = list(zip(old.codes, new.codes, strict=True))
    first = is_real & [before[:1] != after[:1] for before, after in pairs]
    whole = is_real & [set(before) != set(after) for before, after in pairs]
    moves = Counter((next(iter(old.codes[at]), None), next(iter(new.codes[at]), None)) for at in np.flatnonzero(first))
    members = {label: np.array([own == label for own in new.decisions]) for label in versions[1].tree.classes or ()}
    return {
        "n": count,
        "first_changed": float(first.mean()),
        "set_changed": float(whole.mean()),
        "by_class": [
            {
                "class": label,
                "n": int(own.sum()),
                "first_changed": float(first[own].mean()) if own.any() else None,
                "set_changed": float(whole[own].mean()) if own.any() else None,
            }
            for label, own in members.items()
        ],
        "moves": [
            {"before": was, "after": now, "share": n / count} for (was, now), n in moves.most_common(_MOST_MOVES)
        ],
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
    # The background is a sample too, which the errors leave out: another seed draws other rows.
    effects, drawn = figures["effects"], len(means.walker.background.scores) if means.walker else _ROWS_IF_PURGED
    variances = figures["errors"] ** 2 + (effects.var(axis=0) + effects**2) / drawn
    variances += (_ROUNDING * np.abs(effects).max(axis=(1, 2), keepdims=True)) ** 2
    by_feature = (dict(zip(names, part.swapaxes(0, 1), strict=True)) for part in (effects, variances))
    return _Told(list(version.tree.labels(rows.outputs)), codes, *by_feature)


def _beyond_noise(old: _Told, new: _Told, order: list[int]) -> Mask:
    """Mark the rows whose decision changed, or of which some effect moved further than sampling can move it."""
    is_real = np.array([before != after for before, after in zip(old.decisions, new.decisions, strict=True)])
    nothing = np.zeros((len(is_real), len(order)))
    for name in old.effects | new.effects:
        moved = new.effects.get(name, nothing) - old.effects.get(name, nothing)[:, order]
        variance = new.variances.get(name, nothing) + old.variances.get(name, nothing)[:, order]
        is_real |= (moved**2 > _ERRORS_OF_NOISE**2 * variance).any(axis=1)
    return is_real
