"""How often the reference rows themselves had each kind of cell that a file's census counts."""

import math

from treestill._assess.drift.axes import NumberAxis
from treestill._assess.drift.histograms import Histograms
from treestill._inputs.tables.census import OFF_SCALE, Key, Shares, scale_of
from treestill._tree.frozen import FrozenTree


def usual_shares(histograms: Histograms, tree: FrozenTree) -> Shares:
    counts = histograms.counts(histograms.reference)
    shares: dict[Key, float] = {}
    for index, (feature, axis) in enumerate(zip(tree.features, histograms.features, strict=True)):
        name, (*bins, missing) = feature["name"], counts["feature", index].tolist()
        present, is_number = max(sum(bins), 1), isinstance(axis, NumberAxis)
        shares[name, "missing"] = missing / max(sum(bins) + missing, 1)
        shares[name, "out_of_range" if is_number else "unseen"] = int(counts["unseen", index][0]) / present
        if isinstance(axis, NumberAxis) and (typical := scale_of(feature)):
            # Every bin that reaches so far counts whole, so these two are upper bounds.
            spans = list(zip([-math.inf, *axis.edges], [*axis.edges, math.inf], bins, strict=True))
            shares[name, "tiny"] = sum(rows for low, _, rows in spans if low < typical / OFF_SCALE) / present
            shares[name, "huge"] = sum(rows for _, high, rows in spans if high >= typical * OFF_SCALE) / present
    return shares
