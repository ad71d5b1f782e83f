"""CatBoost's categories. It keeps only their levels' hashes, so the table gives the names.

A tree tests a level itself, or a statistic (a "CTR") that is looked up by the hash of some levels and yes-or-no tests.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treestill._base.errors import ModelError
from treestill._base.wording import listed
from treestill._convert.ensemble import GraphWriter
from treestill._convert.originals import unconvertible

BLANKS = ("", "nan")  # CatBoost takes no missing level, so these are what a gap usually became in training.
BOOLEANS = [{"false": "False", "true": "True"}, {"false": "0", "true": "1"}]  # As objects, and in a typed column.
_MULTIPLIER = np.array([0x4906BA494954CB65], np.int64)
_EMPTY_SLOT = -1
_MOST_COMBINATIONS = 20_000_000


class Categories:
    """`levels` has, by column, those of `held` that the model may know. Any other is unseen to it."""

    def __init__(self, dump: dict[str, Any], names: list[str], held: Mapping[int, list[str]], is_cut: bool) -> None:
        """`is_cut` says that training kept statistics for only some of the levels."""
        features, self._tables = dump["features_info"], dump.get("ctr_data", {})
        self._numbers, self._categories = features.get("float_features", []), features.get("categorical_features", [])
        self.statistics: list[dict[str, Any]] = features.get("ctrs", [])
        self._hashes = {each["value"]: _signed(each["hash"]) for each in features.get("cat_features_hash", ())}
        self.levels: dict[int, list[str]] = {}
        self.texts: dict[int, list[str]] = {}  # The levels as CatBoost is given them.
        alone = [each for each in self.statistics if len(each["elements"]) == 1 and not is_cut]
        listing = {self.column(each["elements"][0]): each for each in alone}  # Its table has every level.
        for feature in self._categories:
            at, tested = feature["flat_feature_index"], [*map(_signed, feature.get("values", ()))]
            own = [*held[at], *(blank for blank in BLANKS if blank not in held[at])]
            listed_keys = self._table(listing[at])[0] if at in listing else np.zeros(0, np.int64)
            spellings = [own, *([spelt.get(level.lower(), level) for level in own] for spelt in BOOLEANS)]
            hashes = np.array([[self._hashes[text] for text in texts] for texts in spellings], np.int64)
            are_known = np.isin(hashes, tested) | np.isin(_mixed(0, hashes), listed_keys)
            best = are_known.sum(axis=1).argmax()
            if not np.isin(tested, hashes[best]).all():
                raise _lacking([names[at]])
            is_kept = are_known[best] | (np.arange(len(own)) < (0 if at in listing else len(held[at])))
            self.levels[at], self.texts[at] = [*compress(own, is_kept)], [*compress(spellings[best], is_kept)]
        for each in {each["identifier"]: each for each in self.statistics}.values():
            columns = [self.column(part) for part in each["elements"] if _is_level(part)]
            is_covered = len(each["elements"]) > 1 and listing.keys() >= {*columns}
            if not (is_covered or np.isin(self._table(each)[0], self._keys(each["elements"])).all()):
                raise _lacking([names[at] for at in columns])

    def column(self, test: dict[str, Any]) -> int:
        return int(self._categories[test["cat_feature_index"]]["flat_feature_index"])

    def code(self, test: dict[str, Any]) -> int:
        return int(self._hashes_of(self.column(test)).tolist().index(_signed(test["value"])))

    def derive(self, writer: GraphWriter, columns: list[str]) -> list[str]:
        """Add a column for each statistic, given those of the numbers and of the levels' codes."""
        keys: dict[str, str] = {}
        for statistic in self.statistics:
            key: Any = np.zeros(1, np.int64)
            for part in () if statistic["identifier"] in keys else statistic["elements"]:
                term = writer.node("Mul", self._term(writer, columns, part), _MULTIPLIER)
                key = keys[statistic["identifier"]] = writer.node("Mul", writer.node("Add", term, key), _MULTIPLIER)
        return [writer.node("LabelEncoder", keys[each["identifier"]], **self._lookup(each)) for each in self.statistics]

    def _term(self, writer: GraphWriter, columns: list[str], part: dict[str, Any]) -> str:
        if "float_feature_index" in part:
            number = self._numbers[part["float_feature_index"]]
            cells, border = columns[number["flat_feature_index"]], np.array([part["border"]], np.float32)
            if number["nan_value_treatment"] == "AsTrue":
                return writer.cast(writer.node("Not", writer.node("LessOrEqual", cells, border)), np.int64)
            return writer.cast(writer.node("Greater", cells, border), np.int64)
        hashes = self._hashes_of(at := self.column(part))
        values = hashes if _is_level(part) else (hashes == _signed(part["value"])).astype(np.int64)
        codes, unseen = [*map(float, range(len(hashes)))], 2**40 if _is_level(part) else 0  # No hash is so large.
        return writer.node("LabelEncoder", columns[at], keys_floats=codes, values_int64s=values, default_int64=unseen)

    def _lookup(self, statistic: dict[str, Any]) -> dict[str, Any]:
        keys, counts = self._table(statistic)
        counts, target = np.vstack([counts, np.zeros(counts.shape[1])]), statistic["target_border_idx"]
        match statistic["ctr_type"]:
            case "Counter" | "FeatureFreq":
                good, total = counts[:, 0], np.array(self._tables[statistic["identifier"]]["counter_denominator"])
            case "Borders":
                good, total = counts[:, target + 1 :].sum(axis=1), counts.sum(axis=1)
            case "Buckets":
                good, total = counts[:, target], counts.sum(axis=1)
            case other:
                raise unconvertible(f"CatBoost's statistic {other}")
        above, below, shift, scale = (
            np.float32(statistic[name]) for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
        )
        *values, unseen = (((good.astype("f") + above) / (total.astype("f") + below) + shift) * scale).tolist()
        return {"keys_int64s": keys.tolist(), "values_floats": values, "default_float": unseen}

    def _table(self, statistic: dict[str, Any]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        table = self._tables[statistic["identifier"]]
        rows = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
        keys = np.array([*map(int, rows[:, 0])], np.uint64).view(np.int64)
        return keys[keys != _EMPTY_SLOT], rows[keys != _EMPTY_SLOT, 1:].astype(np.float64)

    def _keys(self, parts: list[dict[str, Any]]) -> NDArray[np.int64]:
        """Return the hash of every combination that the table's levels can make."""
        keys = np.zeros(1, np.int64)
        for part in parts:
            values = self._hashes_of(self.column(part)) if _is_level(part) else np.arange(2)
            if len(keys) * len(values) > _MOST_COMBINATIONS:
                raise unconvertible(f"A CatBoost model with over {_MOST_COMBINATIONS:,} combinations of cat_features")
            keys = _mixed(keys[:, None], values).ravel()
        return keys

    def _hashes_of(self, column: int) -> NDArray[np.int64]:
        return np.array([self._hashes[text] for text in self.texts[column]], np.int64)


def _is_level(part: dict[str, Any]) -> bool:
    return bool(part["combination_element"] == "cat_feature_value")


def _signed(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _mixed(keys: Any, values: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(_MULTIPLIER * (keys + _MULTIPLIER * values))


def _lacking(names: list[str]) -> ModelError:
    return ModelError(
        f"The CatBoost model knows levels of {listed(names)} that the table lacks, and keeps no names of its "
        "cat_features' levels. Convert it with a table that has them all, spelt as in training.",
        "not_convertible",
    )
