"""Finds the column that a name refers to."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from treestill._base.errors import DataError
from treestill._base.wording import listed, quoted

# Separators between digits stay, as x1_2 is not x12. So do signs that carry meaning, as "rate %" is not "rate".
_SEPARATORS = re.compile(r"(?<!\d)[\s_.-]+|[\s_.-]+(?!\d)")
_PUNCTUATION = re.compile(r"(?<!\d)[\W_]+|[\W_]+(?!\d)")


def exported_name(name: str) -> str:
    """Rewrite a column's name as skl2onnx does for an input."""
    return re.sub(r"^(?=\d)", "_", re.sub(r"[^\w+]", "_", name))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _without_case_and_spaces(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", _SEPARATORS.sub("", _folded(name)))


@lru_cache(maxsize=4096)
def loose_name(name: str) -> str:
    """Reduce a name to its letters and digits."""
    return re.sub(r"[\W_]+", "_", _PUNCTUATION.sub("", _folded(name))) or name


def match_names(wanted: Collection[str], present: Sequence[str], exported: bool = False) -> dict[str, str]:
    """Return the present name for each wanted one that has any. A closer spelling wins, and a tie is refused.

    `exported` says that the names on one side may be an exporter's, which have lost their punctuation.
    """
    spellings: list[Callable[[str], str]] = [str, _without_case_and_spaces]
    if exported:
        spellings = [str, exported_name, _without_case_and_spaces, loose_name]
    found: dict[str, str] = {}
    for spell in spellings:
        unclaimed = _grouped(present, spell, set(found.values()))
        for key, names in _grouped(wanted, spell, found).items():
            candidates = unclaimed.get(key, [])
            if len(candidates) > 1:
                raise DataError(f"{listed(candidates)} could each be {quoted(names[0])}. Rename all but one.")
            if candidates and len(names) == 1:
                found[names[0]] = candidates[0]
    return found


def _grouped(names: Iterable[str], spell: Callable[[str], str], taken: Collection[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        if name not in taken:
            groups[spell(name)].append(name)
    return groups


def nearest_name(name: str, candidates: Iterable[str]) -> str | None:
    by_key = {loose_name(candidate[:200]): candidate for candidate in candidates}
    key = loose_name(name[:200])
    close = difflib.get_close_matches(key, by_key, n=1) or [
        other for other in by_key if min(len(key), len(other)) > 2 and (key in other or other in key)
    ]
    return by_key[close[0]] if close else None


def suggestion(name: str, candidates: Iterable[str]) -> str:
    nearest = nearest_name(name, candidates)
    return "" if nearest is None else f" The nearest name is {quoted(nearest)}."


def absent_columns(absent: Sequence[str], present: Sequence[str], taken: Collection[str]) -> str:
    """Say which columns a table lacks, and what it has instead."""
    free = [name for name in present if name not in taken]
    sentences = [f"The table has no column {quoted(name)}.{suggestion(name, free)}" for name in absent[:5]]
    if absent[5:]:
        sentences.append(f"It also lacks {listed(absent[5:])}.")
    return " ".join([*sentences, f"Its columns are {listed(present)}."])


def refuse_duplicates(names: Sequence[str], where: str) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            first, second, *_ = (index + 1 for index, other in enumerate(names) if other == name)
            raise DataError(
                f"{where} has the duplicate name {quoted(name)}, in columns {first} and {second}. "
                "Rename or remove one of them."
            )
