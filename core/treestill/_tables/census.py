"""Counts a file's cells that are unlike the reference rows', and tells a broken column from ordinary drift."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from treestill._base.arrays import Columns, Floats, Mask
from treestill._base.errors import DataError
from treestill._base.wording import counted, percent, quoted
from treestill._tables.column import Column
from treestill._tables.misspellings import Spellcheck
from treestill._tree.document import Feature
from treestill._tree.encoding import factorize

Oddity = Literal["missing", "unseen", "out_of_range", "tiny", "huge"]
Key = tuple[str, Oddity]
Shares = Mapping[Key, float]

# A number this many times the typical one, or as many times smaller, may be in another unit and yet within the range.
OFF_SCALE = 20
_DRIFT, _CHANCE = 0.2, 0.01
_MISMATCHES_BY_ACCIDENT = 0.02
_SAME_NUMBER = 1e-6
_WORDS: dict[Oddity, str] = {
    "missing": "is missing",
    "unseen": "has a level that the reference rows lack",
    "out_of_range": "is outside the range of the reference rows",
    "tiny": f"is {OFF_SCALE} or more times smaller than is typical, as if in another unit,",
    "huge": f"is {OFF_SCALE} or more times larger than is typical, as if in another unit,",
}


class Excess(NamedTuple):
    """A column with far more odd cells than the reference. It is worded without any cell."""

    column: str
    oddity: Oddity
    cells: int
    usual: float | None


@dataclass
class _Count:
    """`among` are the cells that could have been odd. `matched` and `mismatched` are odd ones, by their row's score."""

    odd: int = 0
    among: int = 0
    matched: int = 0
    mismatched: int = 0


class Census:
    def __init__(self, columns: Sequence[Column], features: Sequence[Feature]) -> None:
        by_name = {feature["name"]: feature for feature in features}
        self._features = [by_name[column.name] for column in columns]
        self._spellcheck = Spellcheck(columns, features)
        self._counts: dict[Key, _Count] = {}
        self._misspelt: Counter[str] = Counter()
        self._rows = 0

    def add(self, columns: Columns, matches: Callable[[], Floats] | None = None) -> None:
        """`matches` says of each row if the black box gives it production's score (1 or 0), or else NaN."""
        self._rows += len(columns[self._features[0]["name"]])
        verdicts = None
        for feature in self._features:
            for oddity, odd, among in self._oddities(feature, columns[feature["name"]]):
                count = self._counts.setdefault((feature["name"], oddity), _Count())
                count.odd += int(odd.sum())
                count.among += among
                if matches and odd.any():
                    verdicts = np.array(matches(), dtype=np.float64) if verdicts is None else verdicts
                    count.matched += int((verdicts[odd] == 1).sum())
                    count.mismatched += int((verdicts[odd] == 0).sum())

    def by_column(self) -> Iterator[dict[str, Any]]:
        """Yield the counts of each column that has any."""
        for name in (feature["name"] for feature in self._features):
            kinds: tuple[Oddity, ...] = ("missing", "unseen", "out_of_range")
            counts = {str(kind): self._counts.get((name, kind), _Count()).odd for kind in kinds}
            if any(counts.values()) or self._misspelt[name]:
                yield {"column": name, **counts, "misspelt": self._misspelt[name]}

    def excesses(self, reference: Callable[[], Shares | None], accepted: Collection[str] = ()) -> list[Excess]:
        """`reference` gives the reference rows' shares if they are known, and is called only if they could matter."""
        suspects = {key: count for key, count in self._counts.items() if key[0] not in accepted and _is_far(count, 0)}
        shares = (reference() if suspects else None) or {}
        found: dict[str, Excess] = {}
        for key, count in suspects.items():
            if _is_far(count, shares[key]) if key in shares else self._is_far_from_any(*key, count):
                found.setdefault(key[0], Excess(*key, count.odd, shares.get(key)))
        return list(found.values())

    def refusal(self, excesses: Sequence[Excess]) -> DataError:
        sentences = [
            f"Column {quoted(column)} {_WORDS[oddity]} in {cells:,} of {counted(self._rows, 'row')}"
            + (
                f", against {percent(usual, in_prose=True)} of the reference rows."
                if usual and oddity == "missing"
                else "."
            )
            for column, oddity, cells, usual in excesses[:10]
        ]
        sentences.append("That is far more than in the reference, so no row was stored. Check how the file was made.")
        sentences.append("If this is what production saw, give its scores, or accept the column.")
        cure = "Name it in accept_columns, or with --accept-column NAME."
        return DataError(" ".join(sentences), "unlike_reference", cure=cure)

    def _is_far_from_any(self, name: str, oddity: Oddity, count: _Count) -> bool:
        """Without the reference's shares, the tree still knows its median, and whether it had gaps at all."""
        if oddity == "missing" and next(one for one in self._features if one["name"] == name).get("has_missing", True):
            return count.odd == count.among and _is_far(count, 0.5)
        return _is_far(count, 0.5 if oddity in ("tiny", "huge") else 0)

    def _oddities(self, feature: Feature, cells: Any) -> Iterator[tuple[Oddity, Mask, int]]:
        if feature["kind"] == "numeric":
            numbers = cells.astype(np.float64)
            yield "missing", np.isnan(numbers), len(cells)
            yield from _odd_numbers(feature, numbers)
            return
        codes, levels = factorize(cells)
        yield "missing", codes < 0, len(cells)
        # Each list ends in an entry for the gaps, whose code is -1.
        misspelt = np.array([bool(self._spellcheck.of_cell(feature["name"], level)) for level in [*levels, None]])
        self._misspelt[feature["name"]] += int(misspelt[codes].sum())
        if not feature.get("opaque"):
            # A misspelling costs its own row, and so need not stop the others.
            known = {None, *feature["levels"]}
            unseen = np.array([level not in known for level in [*levels, None]]) & ~misspelt
            yield "unseen", unseen[codes], int((codes >= 0).sum())


def _odd_numbers(feature: Feature, numbers: Any) -> Iterable[tuple[Oddity, Mask, int]]:
    outside = ~np.isnan(numbers)
    if "range" in feature:
        low, high = feature["range"]
        outside = (numbers < low - _SAME_NUMBER * abs(low)) | (numbers > high + _SAME_NUMBER * abs(high))
    # Zero is zero in any unit, so a column that is mostly zero is judged by the rest.
    sizes = np.abs(numbers)
    yield "out_of_range", outside, int((outside | (sizes > 0)).sum())
    if (typical := scale_of(feature)) is not None:
        among = int((~np.isnan(numbers)).sum())
        yield "tiny", (sizes > 0) & (sizes <= typical / OFF_SCALE), among
        yield "huge", sizes >= typical * OFF_SCALE, among


def scale_of(feature: Feature) -> float | None:
    """The typical value of an amount. One that can be negative has no scale, as its middle may be anywhere near 0."""
    typical = feature.get("typical")
    return float(typical) if typical and "range" in feature and feature["range"][0] >= 0 else None


def _is_far(count: _Count, usual: float) -> bool:
    """Whether the share of odd cells is past what drift explains, by more than chance would put a file of this size."""
    is_confirmed = count.mismatched <= _MISMATCHES_BY_ACCIDENT * count.matched
    share = (count.odd - count.matched * is_confirmed) / max(count.among, 1)
    allowed = usual + min(_DRIFT * (1 + usual), (1 - _DRIFT) * (1 - usual))
    if share <= allowed:
        return False
    # Chernoff's bound on the binomial's tail.
    surprise = share * math.log(share / allowed)
    if share < 1:
        surprise += (1 - share) * math.log((1 - share) / (1 - allowed))
    return count.among * surprise > -math.log(_CHANCE)
