"""What a tree is about: its features, read off the fitting rows, and its task."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NotRequired

from typing_extensions import TypedDict

from treestill._base.arrays import Columns, Floats, np
from treestill._base.errors import ConfigError, DataError
from treestill._base.wording import listed, quoted, telling
from treestill._tables.names import suggestion
from treestill._tree.document import Feature, TaskKind
from treestill._tree.encoding import factorize

# Fourth powers, which polynomial leaves add up, must stay finite.
LARGEST_MAGNITUDE = 1e60
_MOST_LEVELS = 1000
_LEVELS_ALWAYS_FOLLOWED = 30
_LEAST_ROWS_PER_LEVEL = 3
_ROWS_FOR_A_MEDIAN = 20_000


class FeatureGroup(TypedDict):
    """One feature of an attribution. With `levels` it is a one-hot set, and they name its columns in order."""

    name: str
    columns: list[str]
    levels: NotRequired[list[str]]
    may_be_none: NotRequired[bool]  # Some rows have no level on, as when the first was dropped.


@dataclass(frozen=True)
class Schema:
    features: list[Feature]
    task: TaskKind
    classes: list[str] | list[int] | None
    outputs: list[str]
    groups: list[FeatureGroup] = field(default_factory=list)  # Only with a black box to ask.


def describe_features(
    columns: Columns, categorical: Collection[str] = (), free_text: Collection[str] = ()
) -> tuple[list[Feature], list[str]]:
    """Return one feature per column, and a warning for each that a tree cannot follow."""
    require_columns("categorical", categorical, columns)
    features: list[Feature] = []
    for name, values in columns.items():
        if name in free_text:
            features.append(_opaque(name))
        elif name in categorical or values.dtype.kind not in "fiu":
            features.append(_categorical(name, values, declared=name in categorical))
        else:
            features.append(_numeric(name, np.ascontiguousarray(values, dtype=np.float64)))
    warnings = [
        f"Column '{feature['name']}' holds free text or identifiers. The tree cannot follow it, "
        "so whatever the model takes from it counts against fidelity."
        for feature in features
        if feature.get("opaque")
    ]
    return features, warnings


def require_columns(key: str, names: Collection[str], known: Collection[str]) -> None:
    """Refuse a config list that names something other than the model's features."""
    for name in names:
        if name not in known:
            raise ConfigError(
                f"Config key '{key}' names {quoted(name)}, which is not a feature.{suggestion(name, known)} "
                f"The features are {listed(known, 50)}."
            )


def _opaque(name: str) -> Feature:
    return {"name": name, "kind": "categorical", "levels": [], "opaque": True}


def _categorical(name: str, values: Any, declared: bool) -> Feature:
    codes, levels = factorize(values)
    counts: Counter[str] = Counter()
    for level, count in zip(levels, np.bincount(codes[codes >= 0], minlength=len(levels)), strict=True):
        if level is not None:
            counts[level] += int(count)
    mostly_unique = len(counts) > max(_LEVELS_ALWAYS_FOLLOWED, counts.total() / _LEAST_ROWS_PER_LEVEL)
    if len(counts) > _MOST_LEVELS or (mostly_unique and not declared):
        return _opaque(name)
    feature: Feature = {"name": name, "kind": "categorical", "levels": sorted(counts)}
    feature["has_missing"] = bool((codes < 0).any())
    if counts:
        feature["typical"] = max(feature["levels"], key=counts.__getitem__)
    return feature


def _numeric(name: str, values: Floats) -> Feature:
    missing = np.isnan(values)
    feature: Feature = {"name": name, "kind": "numeric", "has_missing": bool(missing.any())}
    present = values[~missing] if feature["has_missing"] else values
    if len(present):
        low, high = float(present.min()), float(present.max())
        if max(-low, high) > LARGEST_MAGNITUDE:
            cell = telling(str(max(low, high, key=abs)), "a huge number")
            raise DataError(f"Column '{name}' holds {cell}. Numbers must be finite and below 1e60.")
        spread = np.sort(present[:: 1 + len(present) // _ROWS_FOR_A_MEDIAN])
        feature["range"], feature["typical"] = [low, high], float(spread[len(spread) // 2])
    return feature
