"""What each of two black boxes relies on, measured on the same rows. It needs no proxy, which a version may lack."""

import numpy as np

from treestill._assess.rows import Rows
from treestill._assess.shapes import RelianceChange
from treestill._assess.version import RunningVersion
from treestill._assess.what_if import Shuffles, as_shares, ask_what_if, swapped

_SHUFFLED_IN_ALL, _LEAST_SHUFFLED, _MOST_SHUFFLED = 20_000, 30, 2_000


def reliance_change(versions: tuple[RunningVersion, RunningVersion], rows: tuple[Rows, Rows]) -> list[RelianceChange]:
    """Return every feature of either model, the largest change first."""
    features = (versions[0].config.feature_groups or {}) | (versions[1].config.feature_groups or {})
    grouped = {column for columns in features.values() for column in columns}
    features |= {name: [name] for name in rows[1].columns | rows[0].columns if name not in grouped}
    count = int(np.clip(_SHUFFLED_IN_ALL // len(features), _LEAST_SHUFFLED, _MOST_SHUFFLED))

    def shuffles_of(version: RunningVersion, sample: Rows) -> Shuffles:
        changes = [swapped(sample, columns) for columns in features.values()]
        return Shuffles(version.tree, sample, ask_what_if(version.black_box.predict, sample, changes))

    old, new = (shuffles_of(version, side.first(count)) for version, side in zip(versions, rows, strict=True))
    shares = zip(features, as_shares(old.moves).tolist(), as_shares(new.moves).tolist(), strict=True)
    changes: list[RelianceChange] = [
        {
            "feature": name,
            "before": before,
            "after": after,
            "change": after - before,
            "flipped_before": old.flipped(index),
            "flipped_after": new.flipped(index),
        }
        for index, (name, before, after) in enumerate(shares)
    ]
    return sorted(changes, key=lambda entry: -abs(entry["change"]))
