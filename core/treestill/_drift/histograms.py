"""A version's reference histograms, and the counting of any rows in the same bins."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import orjson

from treestill._attribute.attributor import Attributor
from treestill._base.arrays import Columns, Floats, Indices, Mask, take
from treestill._base.limits import Limits
from treestill._blackbox.signature import Signature
from treestill._drift.axes import Axis, LevelAxis, NumberAxis, axis_of
from treestill._report.gathering import Gathered, part
from treestill._report.rows import Rows, ask, is_finite, shuffled
from treestill._report.version import RunningVersion
from treestill._tables.census import OFF_SCALE, Key, Shares, scale_of
from treestill._tables.reading import read_table
from treestill._tree.frozen import FrozenTree

_STORED = np.dtype("<u4")
HISTOGRAMS_FORMAT = 1
NO_REASON = "(none)"
_MOST_OUTPUTS = 20
# Reasons cost the most to find, so of a whole table only this many rows get one.
_ROWS_WITH_REASONS = 5_000
_EFFECTS_AT_ONCE = 2_000_000
_NODES_TIMES_ROWS = 500_000_000  # A few seconds of exact values.
# What is counted, and for a feature or an output which one.
Section = tuple[str, int]
ROWS, DECISIONS, REASONS, AGREEMENT = ((name, 0) for name in ("rows", "decisions", "reasons", "agreement"))


@dataclass(frozen=True)
class Tally:
    """The `cells` that occur, each once, and their `counts`."""

    cells: Indices
    counts: Indices

    @classmethod
    def of(cls, cells: Indices) -> Self:
        return cls(*np.unique(cells, return_counts=True))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        listed = [*parts, cls(np.arange(0), np.arange(0))]
        cells, places = np.unique(np.concatenate([part.cells for part in listed]), return_inverse=True)
        return cls(cells, np.bincount(places, np.concatenate([part.counts for part in listed])).astype(np.int64))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(*np.frombuffer(content, _STORED).astype(np.int64).reshape(2, -1))

    def to_bytes(self) -> bytes:
        return np.array([self.cells, self.counts], _STORED).tobytes()


Counts = dict[Section, Indices]


@dataclass(frozen=True)
class Histograms:
    """Edges, the tree's own levels, and counts: no row of the table. `outputs` are by their index.

    Rows are counted apart by the black box's decision, so that one class's can be compared with their like. Those
    without a decision come after the last class. Stored tallies depend on the order of `_sections`.
    """

    features: list[Axis]
    outputs: dict[int, NumberAxis]
    classes: int
    reasons: list[str]
    reference: Tally

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        stored = orjson.loads(content)
        return cls(
            [LevelAxis(**axis) if "levels" in axis else NumberAxis(**axis) for axis in stored["features"]],
            {int(index): NumberAxis(**axis) for index, axis in stored["outputs"].items()},
            stored["classes"],
            stored["reasons"],
            Tally(*np.array(stored["reference"], np.int64)),
        )

    def to_bytes(self) -> bytes:
        reference = [self.reference.cells.tolist(), self.reference.counts.tolist()]
        return orjson.dumps(asdict(self) | {"reference": reference}, option=orjson.OPT_NON_STR_KEYS)

    def cells(self, section: Section, decisions: Indices, bins: Indices) -> Indices:
        return decisions * self._width + self._sections[section].start + bins

    def counts(self, tally: Tally, decision: int | None = None) -> Counts:
        """Unpack a tally, or its rows with one decision."""
        decisions, cells = np.divmod(tally.cells, self._width)
        chosen = slice(None) if decision is None else decisions == decision
        counts = np.bincount(cells[chosen], tally.counts[chosen], self._width).astype(np.int64)
        return {section: counts[place] for section, place in self._sections.items()}

    @cached_property
    def _sections(self) -> dict[Section, slice]:
        sizes = {ROWS: 1, DECISIONS: self.classes, REASONS: len(self.reasons), AGREEMENT: 2}
        for index, axis in enumerate(self.features):
            sizes |= {("feature", index): len(axis.names), ("unseen", index): 1}
        sizes |= {("output", index): len(axis.names) for index, axis in self.outputs.items()}
        ends = np.cumsum(list(sizes.values())).tolist()
        return {section: slice(end - size, end) for (section, size), end in zip(sizes.items(), ends, strict=True)}

    @cached_property
    def _width(self) -> int:
        return max(place.stop for place in self._sections.values())


@dataclass(frozen=True)
class RowCounter:
    """Counts reference rows, an evaluation's and stored ones in one way, so that only the rows can differ."""

    histograms: Histograms
    tree: FrozenTree
    tolerance: list[float] | None
    attributor: Attributor | None

    @property
    def most_rows(self) -> float:
        """How many rows' reasons one request can afford."""
        nodes = self.attributor.read_nodes if self.attributor else 0
        return _NODES_TIMES_ROWS / max(nodes, 1)

    def count(self, columns: Columns, outputs: Floats, fitted: Mask | None = None) -> Tally:
        """`outputs` are the black box's, with NaN where it gave none. Many rows must come shuffled."""
        histograms, answered = self.histograms, is_finite(outputs)
        decisions = np.full(len(outputs), histograms.classes)
        if histograms.classes:
            decisions[answered] = self.tree.class_indices(outputs[answered])
        tallies: list[Tally] = []

        def add(section: Section, bins: Any, rows: Any = slice(None)) -> None:
            tallies.append(Tally.of(histograms.cells(section, decisions[rows], bins)))

        add(ROWS, 0)
        for index, (name, axis) in enumerate(zip(self.tree.feature_names, histograms.features, strict=True)):
            bins, unseen = axis.place(columns[name], fitted)
            add(("feature", index), bins)
            add(("unseen", index), 0, unseen)
        if answered.any():
            columns, outputs, decided = take(columns, answered), outputs[answered], decisions[answered]
            for index, axis in histograms.outputs.items():
                add(("output", index), axis.place(outputs[:, index])[0], answered)
            if histograms.classes:
                add(DECISIONS, decided, answered)
            if fitted is None:  # The reference's agreement is the report's, on held-out rows.
                add(AGREEMENT, self._agrees(columns, outputs, decided), answered)
            some = slice(_ROWS_WITH_REASONS)
            add(REASONS, self._leading_reasons(take(columns, some), decided[some]), np.flatnonzero(answered)[some])
        return Tally.total(tallies)

    def _agrees(self, columns: Columns, outputs: Floats, decisions: Indices) -> Mask:
        own = self.tree.predict(columns)
        if self.tolerance is None:
            return np.equal(self.tree.class_indices(own), decisions)
        return np.asarray((np.abs(own - outputs) <= self.tolerance).all(axis=1))

    def _leading_reasons(self, columns: Columns, decisions: Indices) -> Indices:
        """Return the feature that argues most for each row's class, or that moves a regressor's first output most.

        It is found anew, since a stored explanation's reasons also vary with its request's options and reason codes.
        """
        step = 1 + _EFFECTS_AT_ONCE // (len(self.histograms.reasons) * len(self.tree.document["outputs"]))
        leading = []
        for start in range(0, len(decisions), step):
            rows = slice(start, start + step)
            effects = self._effects(take(columns, rows), len(decisions[rows]))
            if not self.histograms.classes:
                weights = np.abs(effects[:, :, 0])
            elif effects.shape[2] == 1:
                weights = effects[:, :, 0] * (2 * decisions[rows, None] - 1)
            else:
                weights = effects[np.arange(len(effects)), :, decisions[rows]]
            leading.append(np.where(weights.max(axis=1) > 0, weights.argmax(axis=1), weights.shape[1]))
        return np.concatenate(leading)

    def _effects(self, columns: Columns, count: int) -> Floats:
        """Return (rows, features, scores): the attributions or, without any, the tree's contributions."""
        if self.attributor is not None:
            return self.attributor.shapley(columns)
        position = {name: index for index, name in enumerate(self.tree.feature_names)}
        effects = np.zeros((count, len(position), len(self.tree.nodes[0]["mean_score"])))
        for row, explanation in enumerate(self.tree.explain(columns)):
            for entry in explanation["contributions"]:
                effects[row, position[entry["feature"]]] = entry["effect"]
        return effects


def histograms_of(tree: FrozenTree, signature: Signature, attributor: Attributor | None, rows: Gathered) -> Histograms:
    return make_histograms(tree, signature, attributor, rows.asked, np.isin(rows.asked.numbers, rows.train.numbers))


def make_histograms(
    tree: FrozenTree, signature: Signature, attributor: Attributor | None, rows: Rows, fitted: Mask
) -> Histograms:
    """`rows` are all of the table's, outliers and unanswered ones too, as new rows will have their share of both."""
    personal = {column.name for column in signature.columns if column.identifiers}
    outputs = rows.outputs[rows.is_answered()]
    watched = [1] if tree.task == "binary" else range(min(outputs.shape[1], _MOST_OUTPUTS))
    reasons = tree.feature_names if attributor is None else [group["name"] for group in attributor.legend.groups]
    empty = Histograms(
        [axis_of(one, rows.columns[one["name"]], may_name_people=one["name"] in personal) for one in tree.features],
        {index: NumberAxis.of(outputs[:, index]) for index in watched},
        len(tree.classes or ()),
        [*reasons, NO_REASON],
        Tally.total([]),
    )
    return replace(empty, reference=RowCounter(empty, tree, None, attributor).count(rows.columns, rows.outputs, fitted))


def histograms_from_table(
    version: RunningVersion, attributor: Attributor | None, data: Any, limits: Limits, *, had_evaluation: bool
) -> Histograms:
    """For a version that was made without any. `data` is the table that it was distilled from."""
    config = version.config.model_copy(update={"group_by": None, "target": None})
    signature = version.black_box.signature
    table = read_table(data, signature.columns, config, limits)
    order, _ = shuffled(table, config, "table")
    fitted = part(table, order, config, copies_together="copies" in version.report).fitted | had_evaluation
    return make_histograms(version.tree, signature, attributor, ask(version.black_box, table, order), fitted)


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
