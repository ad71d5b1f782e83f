"""Gives one warning for a level that is new to both the model's encoder and the tree."""

from collections.abc import Mapping, Sequence
from typing import Any

from treestill._base.wording import quoted
from treestill._tree.encoding import level_of


def warned_once(warnings: Sequence[str], row: Mapping[str, Any]) -> list[str]:
    """Stored explanations hold the two warnings or the joined one, and both must replay: no word may change."""
    joined = list(warnings)
    for name, value in row.items() if len(joined) > 1 else ():
        opening = f"Column {quoted(name)} has 1 level that the model's encoder does not know, in 1 row"
        if encoders := next((text for text in joined if text.startswith(opening)), None):
            level = level_of(value)
            unseen = f"'{name}' has the unseen level '{level}', which is not in the reference rows"
            if f"{unseen}." in joined:
                effect = encoders.removeprefix(opening).removeprefix(f": {quoted(level)}")
                joined[joined.index(encoders)] = f"{unseen}, and which the model's encoder does not know{effect}"
                joined.remove(f"{unseen}.")
    return joined
