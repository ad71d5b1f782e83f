"""A diff in words."""

from collections.abc import Iterator

from treestill._base.wording import listed, percent
from treestill._diff.shapes import BlackBoxChange, Diff, FidelityChange, ReasonsChange, SplitChange, TreeChange
from treestill._explain.reasons import brief
from treestill._report.verdict import r2_in_words
from treestill._tree.frozen import FrozenTree

_MOST_NAMED = 5
_SHARE_WORTH_NAMING = 0.1
_RELIANCE_WORTH_NAMING = 0.02
_MOST_FLIPS_NAMED = 4


def summary_of(diff: Diff, before: FrozenTree, after: FrozenTree) -> Iterator[str]:
    if diff["black_box"]:
        yield from _black_box_summary(diff["black_box"], after)
    else:
        yield f"The two black boxes cannot be compared. {diff['unavailable']['black_box']}"
    if reasons := diff.get("reasons"):
        yield from _reasons_summary(reasons)
    for word, sign in (("more", 1), ("less", -1)):
        moved = [entry for entry in diff.get("reliance", ()) if sign * entry["change"] >= _RELIANCE_WORTH_NAMING]
        if names := [f"{one['feature']} ({percent(one['before'])} to {percent(one['after'])})" for one in moved]:
            yield f"The black box relies {word} on {listed(names, 3, joiner='and')}."
    if before.cutoff and after.cutoff and before.cutoff != after.cutoff:
        yield f"The cutoff went from {before.cutoff} to {after.cutoff}; each version's decisions use its own."
    for verb, one, other in (("now reads", after, before), ("no longer reads", before, after)):
        known = set(other.feature_names)
        if names := [name for name in one.feature_names if name not in known]:
            yield f"The model {verb} {listed(names, _MOST_NAMED, joiner='and')}."
    yield from _tree_summary(diff["tree"], diff["fidelity"])
    yield from _shape_summary(diff["tree"]["splits"], before, after)
    if "reliance" not in diff:
        yield diff["unavailable"]["reliance"]


def _shape_summary(splits: list[SplitChange], before: FrozenTree, after: FrozenTree) -> Iterator[str]:
    """Say nothing of trees that share under half their splits: no short list leads from one to the other."""
    if 2 * sum(split["change"] == "kept" for split in splits) < before.n_leaves - 1:
        return
    for change in ("added", "moved", "removed"):
        sides = [(split["before"], split["after"]) for split in splits if split["change"] == change]
        if words := [" to ".join(filter(None, pair)) for pair in sides]:
            yield f"Splits {change}: {listed(words, _MOST_NAMED, joiner='and')}."
    old, new = _terms(before), _terms(after)
    for verb, names in (
        ("New terms for", [name for name in new if name not in old]),
        ("No more terms for", [name for name in old if name not in new]),
        ("Other knots, levels or kinds of term for", [name for name in new if old.get(name, new[name]) != new[name]]),
    ):
        if names:
            yield f"{verb} {listed(names, _MOST_NAMED, joiner='and')}."


def _terms(tree: FrozenTree) -> dict[str, set[object]]:
    terms: dict[str, set[object]] = {}
    for node in tree.nodes.values():
        for term in node["leaf"]["terms"] if "leaf" in node else ():
            form = term["basis"], term.get("knot"), frozenset(term.get("levels", ()))
            terms.setdefault(term["feature"], set()).add(form)
    return terms


def _black_box_summary(change: BlackBoxChange, tree: FrozenTree) -> Iterator[str]:
    flipped = change["flipped"]
    if not change["changed"]:
        yield f"The black box gives the same outputs on all {change['n']:,} rows."
    else:
        what = "output" if tree.classes is None else "probabilities"
        yield (
            f"The black box changed: on {change['n']:,} rows, its {what} moved by "
            f"{brief(change['mean_absolute_shift'])} on average, and by at most {brief(change['max_shift'])}."
            f"{_direction_in_words(change['mean_shift'], tree)}"
        )
    if flipped is not None and (flipped or change["changed"]):
        count, ways = round(flipped * change["n"]), _flips_in_words(change["flips"] or [], tree)
        yield f"Its decision flipped on {count:,} of them ({percent(flipped, in_prose=True)}){ways}."
    if change["changed"] and not change["regions"]:
        yield "The shift is the same on every row."
    leading = [effect for effect in change["features"] if effect["share"] >= _SHARE_WORTH_NAMING]
    named = leading or change["features"][:1]
    names = [f"{effect['feature']} ({percent(effect['share'], in_prose=True)})" for effect in named]
    if sum(effect["share"] for effect in leading) > 0.5:
        yield f"The change comes mostly through {listed(names, _MOST_NAMED, joiner='and')}."
    elif names:
        yield f"The change is spread over many features, led by {listed(names, _MOST_NAMED, joiner='and')}."
    if len(change["regions"]) > 1:
        region = change["regions"][0]
        yield (
            f"It is largest where {region['rule']}: {percent(region['share'], in_prose=True)} of the rows, "
            f"with {percent(region['share_of_change'], in_prose=True)} of the change."
        )


def _tree_summary(change: TreeChange, fidelity: FidelityChange) -> Iterator[str]:
    if not change["changed"]:
        yield "The tree is the same."
    else:
        yield (
            f"The tree changed. Leaves: {change['leaves_before']} before and {change['leaves_after']} after; "
            f"splits moved, added or removed: {change['splits_changed']}; "
            f"adjusted Rand index: {change['adjusted_rand_index']:.3f}."
        )
    reversed_effects = dict.fromkeys(sign["feature"] for sign in change["signs"])
    if reversed_effects:
        yield f"In the tree, the effect of {listed(list(reversed_effects), _MOST_NAMED, joiner='and')} changed sign."
    old, new = fidelity["before"]["r2"], fidelity["after"]["r2"]
    if old is not None and new is not None:
        yield f"Each tree's R² against its own black box: {r2_in_words(old)} before and {r2_in_words(new)} after."


def _reasons_summary(change: ReasonsChange) -> Iterator[str]:
    if not change["first_changed"] and not change["set_changed"]:
        yield f"Beyond sampling noise, all {change['n']:,} rows that were explained keep their reasons."
        return
    first, whole = (percent(share, in_prose=True) for share in (change["first_changed"], change["set_changed"]))
    yield f"Of {change['n']:,} rows that were explained, {first} get another first reason, and {whole} another set."
    if moves := [
        f"{move['before'] or 'none'} → {move['after'] or 'none'}, {percent(move['share'], in_prose=True)}"
        for move in change["moves"][:3]
    ]:
        yield f"The first reason's commonest moves: {'; '.join(moves)}."


def _flips_in_words(flips: list[list[int]], tree: FrozenTree) -> str:
    classes = tree.classes or []
    ways = [(count, was, now) for was, row in enumerate(flips) for now, count in enumerate(row) if count and was != now]
    words = [f"{count:,} from '{classes[was]}' to '{classes[now]}'" for count, was, now in sorted(ways, reverse=True)]
    others = sum(count for count, _, _ in sorted(ways, reverse=True)[_MOST_FLIPS_NAMED:])
    words[_MOST_FLIPS_NAMED:] = [f"{others:,} in other ways"] if others else []
    return f": {listed(words, joiner='and')}" if words else ""


def _direction_in_words(shifts: list[float], tree: FrozenTree) -> str:
    output = 1 if tree.task == "binary" else max(range(len(shifts)), key=lambda index: abs(shifts[index]))
    if not shifts[output]:
        return ""
    what = f"'{tree.document['outputs'][output]}'" if len(shifts) > 1 else "it"
    what = f"the probability of '{tree.classes[output]}'" if tree.classes else what
    return f" On balance, {what} {'rose' if shifts[output] > 0 else 'fell'} by {brief(abs(shifts[output]))}."
