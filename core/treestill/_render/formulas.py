"""A leaf's model in words: its terms, its formulas, and what happens to a number before they use it."""

from collections.abc import Callable

from treestill._render.spelling import quoted, visible
from treestill._tree.conditions import exact_number, level_set
from treestill._tree.document import Leaf, Term

NOTATION = "[test] is 1 if the test holds and otherwise 0. A level is unseen if the reference rows did not have it."


def term_words(term: Term, name: str | None = None) -> str:
    """Print the function that a coefficient multiplies. Knots are exact."""
    name, knot = name or quoted(term["feature"]), term.get("knot", 0.0)
    match term["basis"]:
        case "linear":
            return name
        case "square":
            return f"{name}^2"
        case "above":
            return f"max({name} {'+' if knot < 0 else '-'} {exact_number(abs(knot))}, 0)"
        case "below":
            return f"max({exact_number(knot)} - {name}, 0)"
        case "step":
            return f"[{name} > {exact_number(knot)}]"
        case "in":
            return f"[{name} in {visible(level_set(term['levels']))}]"
        case _:
            return f"[{name} is missing]"


def formula_parts(leaf: Leaf, score: int) -> list[str]:
    """Return one score's intercept and signed terms, with no digit lost."""
    terms = ((term["coef"][score], term_words(term)) for term in leaf["terms"])
    products = (f"{'-' if coef < 0 else '+'} {exact_number(abs(coef))} * {words}" for coef, words in terms if coef)
    return [exact_number(leaf["intercept"][score]), *products]


def terms_by_feature(leaf: Leaf) -> dict[str, list[Term]]:
    grouped: dict[str, list[Term]] = {}
    for term in leaf["terms"]:
        grouped.setdefault(term["feature"], []).append(term)
    return grouped


def preparation(leaf: Leaf, spell: Callable[[float], str] = exact_number) -> dict[str, str]:
    """For each number that the formulas use, say what stands in when it is missing and where it is clamped."""
    words = {}
    for name, terms in terms_by_feature(leaf).items():
        if any(term["basis"] not in ("in", "missing") for term in terms):
            words[name] = f"{spell(leaf['fill'][name])} if missing"
            if bounds := leaf.get("bounds", {}).get(name):
                words[name] += f", kept within {spell(bounds[0])} to {spell(bounds[1])}"
    return words
