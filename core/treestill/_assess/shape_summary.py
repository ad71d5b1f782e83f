"""The splits and terms that one tree has and another lacks, in words."""

from collections.abc import Iterator

from treestill._assess.shapes import SplitChange
from treestill._base.wording import listed
from treestill._tree.frozen import FrozenTree

_MOST_NAMED = 5


def shape_summary(splits: list[SplitChange], before: FrozenTree, after: FrozenTree) -> Iterator[str]:
    """Say nothing of trees that share under half their splits: no short list leads from one to the other."""
    if 2 * sum(split["change"] == "kept" for split in splits) < before.n_leaves - 1:
        return
    for change in ("added", "moved", "removed"):
        words = [
            " to ".join(filter(None, (split["before"], split["after"])))
            for split in splits
            if split["change"] == change
        ]
        if words:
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
