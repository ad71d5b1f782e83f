"""Columns that are attributed and sampled as one feature, such as the 0/1 columns of one category."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treestill._base.arrays import Columns, Indices, Mask
from treestill._base.errors import ConfigError
from treestill._base.wording import quoted
from treestill._tables.schema import FeatureGroup, require_columns

_SEPARATOR = re.compile(r"\[T\.|[_=.: \[-]+")
# Flags that were independent would be seen together this often, so never seeing that is no accident.
_EXPECTED_TOGETHER = 8.0
_NO_NAMES = {"is", "has", "in"}


def group_features(columns: Columns, given: Mapping[str, Sequence[str]] | None) -> list[FeatureGroup]:
    """Return every feature in the table's order: each group, and each other column by itself."""
    flags = {name: on for name, values in columns.items() if (on := _as_flag(values)) is not None}
    sets = dict(_one_hot_sets(flags, list(columns))) if given is None else _checked(given, list(columns))
    owner = {column: name for name, members in sets.items() for column in members}
    groups: dict[str, FeatureGroup] = {}
    for column in columns:
        name = owner.get(column, column)
        if name not in groups:
            members = list(sets[name]) if column in owner else [column]
            groups[name] = {"name": name, "columns": members}
            if len(members) > 1 and flags.keys() >= set(members) and _count_on(flags, members).max() <= 1:
                groups[name]["levels"] = _levels(members)
                groups[name]["may_be_none"] = bool(_count_on(flags, members).min() == 0)
    return list(groups.values())


def group_of_each(groups: Sequence[FeatureGroup], names: Sequence[str]) -> Indices:
    """Return the position of each column's group."""
    position = {column: index for index, group in enumerate(groups) for column in group["columns"]}
    return np.array([position[name] for name in names])


def _checked(given: Mapping[str, Sequence[str]], names: list[str]) -> dict[str, Sequence[str]]:
    taken: set[str] = set()
    for name, members in given.items():
        require_columns("feature_groups", members, names)
        for column in members:
            if column in taken:
                raise ConfigError(f"Config key 'feature_groups' has {quoted(column)} twice. Put it in one group.")
            taken.add(column)
        if not members or not name or (name in names and name not in members):
            cure = "Give it columns, and a name that no other column has."
            raise ConfigError(f"Config key 'feature_groups': the group {quoted(name)} cannot be used. {cure}")
    return dict(given)


def _as_flag(values: np.ndarray) -> Mask | None:
    on = np.asarray(values == 1, dtype=bool)
    return on if (on | np.asarray(values == 0, dtype=bool)).all() else None


def _count_on(flags: Mapping[str, Mask], members: Sequence[str]) -> Indices:
    return np.sum([flags[name] for name in members], axis=0)


def _one_hot_sets(flags: dict[str, Mask], names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Find sets by a shared stem, the shortest first, and then as neighbours of which exactly one is always on."""
    free, taken = dict(flags), set(names)
    stems: dict[str, list[str]] = {}
    for name in flags:
        for separator in _SEPARATOR.finditer(name, 1):
            stems.setdefault(name[: separator.start()], []).append(name)
    for stem in sorted(stems, key=len):
        members = [name for name in stems[stem] if name in free]
        if len(members) > 1 and _are_exclusive(free, members):
            name = _stem(members).removesuffix("[T.").rstrip("_=.: [-") or stem
            yield _unused(_after_its_members(members) if name.lower() in _NO_NAMES else name, taken), members
            free = {name: on for name, on in free.items() if name not in members}
    start = 0
    while start < len(names):
        members = _complete_run(free, names[start:])
        if members:
            yield _unused(_after_its_members(members), taken), members
        start += len(members) or 1


def _are_exclusive(flags: Mapping[str, Mask], members: Sequence[str]) -> bool:
    """A set that has lost its first level has rows with nothing on, and then needs evidence."""
    on = _count_on(flags, members)
    shares = np.array([flags[name].mean() for name in members])
    together = len(on) * (shares.sum() ** 2 - (shares**2).sum()) / 2
    return bool(on.max() == 1 and (on.min() == 1 or together >= _EXPECTED_TOGETHER))


def _complete_run(flags: Mapping[str, Mask], names: list[str]) -> list[str]:
    covered = np.zeros(1, dtype=bool)
    for count, name in enumerate(names, 1):
        if name not in flags or not flags[name].any() or (covered & flags[name]).any():
            break
        if (covered := covered | flags[name]).all():
            return names[:count] if count > 1 else []
    return []


def _after_its_members(members: Sequence[str]) -> str:
    return " / ".join(members) if len(members) < 4 else f"{members[0]} to {members[-1]}"


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += " (set)"
    taken.add(name)
    return name


def _stem(members: Sequence[str]) -> str:
    """Return the longest start that the names share and that ends in a separator."""
    starts = (members[0][: separator.end()] for separator in _SEPARATOR.finditer(members[0]))
    shared = (start for start in starts if all(name.startswith(start) and name != start for name in members))
    return max(shared, key=len, default="")


def _levels(members: Sequence[str]) -> list[str]:
    stem = _stem(members)
    return [name[len(stem) :].removesuffix("]" if stem.endswith(("[", "[T.")) else "") for name in members]
