"""Two versions on the same rows: what changed in the black box, and apart from that, what changed in the tree."""

from collections.abc import Iterator
from typing import Any

from treestill._assess.black_box_change import black_box_change
from treestill._assess.rows import Rows, Scored, Stream, ask, check_answers, holdout_size, shuffled
from treestill._assess.shapes import BlackBoxChange, Diff, FidelityChange, TreeChange
from treestill._assess.shifts import output_order
from treestill._assess.tree_change import tree_change
from treestill._assess.verdict import r2_in_words
from treestill._assess.version import RunningVersion
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._base.wording import listed, percent
from treestill._explain.reasons import brief
from treestill._inputs.tables.reading import read_table
from treestill._tree.frozen import FrozenTree

_SHARE_WORTH_NAMING = 0.1


def diff(before: RunningVersion, after: RunningVersion, data: Any, limits: Limits, *, held_out: bool = False) -> Diff:
    """Compare two versions on the rows of `data`.

    With `held_out`, `data` is the table that `after` was distilled from, and only the rows that it held out count.
    """
    rows, warnings = _same_rows(before, after, data, limits, held_out)
    scored = Scored.by(before.tree, rows[0]), Scored.by(after.tree, rows[1])
    old, new = (
        version.yardstick.measure(side.rows.outputs, side.outputs, Stream.BOOTSTRAP.of(after.config.seed))
        for version, side in zip((before, after), scored, strict=True)
    )
    fidelity: FidelityChange = {"before": old, "after": new}
    order = output_order(before.tree, after.tree)
    if isinstance(order, str):
        model, tree = None, tree_change((before, after), scored, None)
        unavailable = dict.fromkeys(("black_box", "outputs"), order)
        summary = [f"The two black boxes cannot be compared. {order}"]
    else:
        model, tree = black_box_change((before, after), rows, order), tree_change((before, after), scored, order)
        unavailable = {} if after.tree.classes else dict.fromkeys(("flipped", "flips"), "A regressor has no labels.")
        summary = list(_black_box_summary(model, after.tree))
    summary += [*_setup_summary(before.tree, after.tree), *_tree_summary(tree, fidelity)]
    return {
        "n": len(rows[1]),
        "summary": summary,
        "black_box": model,
        "tree": tree,
        "fidelity": fidelity,
        "warnings": warnings,
        "unavailable": unavailable,
    }


def _same_rows(
    before: RunningVersion, after: RunningVersion, data: Any, limits: Limits, held_out: bool
) -> tuple[tuple[Rows, Rows], list[str]]:
    """Each version reads the table by its own columns and types; only rows that both can answer are kept."""
    config = after.config.model_copy(update={"group_by": None, "target": None})
    old_columns, new_columns = before.black_box.signature.columns, after.black_box.signature.columns
    table = read_table(data, new_columns, config, limits)
    old_table = table if old_columns == new_columns else read_table(data, old_columns, config, limits)
    order, warnings = shuffled(table, config, "table")
    if held_out and (held := holdout_size(len(order), config)):
        order = order[:held]
    elif held_out:
        warnings.append("The later version held out no rows, so these are its fitting rows, which flatter its tree.")
    old, new = ask(before.black_box, old_table, order), ask(after.black_box, table, order)
    warnings += [f"Earlier version: {warning}" for warning in check_answers(old, "table")]
    warnings += [f"Later version: {warning}" for warning in check_answers(new, "table")]
    both = old.is_answered() & new.is_answered()
    if not both.any():
        raise DataError("There is no row that both versions' models can answer, so they cannot be compared.")
    return (old.take(both), new.take(both)), list(dict.fromkeys([*table.warnings, *old_table.warnings, *warnings]))


def _black_box_summary(change: BlackBoxChange, tree: FrozenTree) -> Iterator[str]:
    flipped = change["flipped"]
    if not change["changed"]:
        yield f"The black box gives the same outputs on all {change['n']:,} rows."
    else:
        what = "output" if tree.classes is None else "probabilities"
        yield (
            f"The black box changed: on {change['n']:,} rows, its {what} moved by "
            f"{brief(change['mean_absolute_shift'])} on average, and by at most {brief(change['max_shift'])}."
        )
    if flipped is not None and (flipped or change["changed"]):
        yield f"Its decision flipped on {round(flipped * change['n']):,} of them ({percent(flipped, in_prose=True)})."
    if change["changed"] and not change["regions"]:
        yield "The shift is the same on every row."
    leading = [effect for effect in change["features"] if effect["share"] >= _SHARE_WORTH_NAMING]
    names = [
        f"{effect['feature']} ({percent(effect['share'], in_prose=True)})"
        for effect in leading or change["features"][:1]
    ]
    if sum(effect["share"] for effect in leading) > 0.5:
        yield f"The change comes mostly through {listed(names, 5, joiner='and')}."
    elif names:
        yield f"The change is spread over many features, led by {listed(names, 5, joiner='and')}."
    if len(change["regions"]) > 1:
        region = change["regions"][0]
        yield (
            f"It is largest where {region['rule']}: {percent(region['share'], in_prose=True)} of the rows, "
            f"with {percent(region['share_of_change'], in_prose=True)} of the change."
        )


def _setup_summary(before: FrozenTree, after: FrozenTree) -> Iterator[str]:
    if before.cutoff and after.cutoff and before.cutoff != after.cutoff:
        yield f"The cutoff went from {before.cutoff} to {after.cutoff}; each version's decisions use its own."
    for verb, one, other in (("now reads", after, before), ("no longer reads", before, after)):
        known = set(other.feature_names)
        if names := [name for name in one.feature_names if name not in known]:
            yield f"The model {verb} {listed(names, 5, joiner='and')}."


def _tree_summary(change: TreeChange, fidelity: FidelityChange) -> Iterator[str]:
    if not change["changed"]:
        yield "The tree is the same."
    else:
        yield (
            f"The tree changed. Leaves: {change['leaves_before']} before and {change['leaves_after']} after; "
            f"splits moved, added or removed: {change['splits_changed']}; Rand index: {change['rand_index']:.3f}."
        )
    reversed_effects = dict.fromkeys(sign["feature"] for sign in change["signs"])
    if reversed_effects:
        yield f"In the tree, the effect of {listed(list(reversed_effects), 5, joiner='and')} changed sign."
    old, new = fidelity["before"]["r2"], fidelity["after"]["r2"]
    if old is not None and new is not None:
        yield f"Each tree's R² against its own black box: {r2_in_words(old)} before and {r2_in_words(new)} after."
