"""The one tree that Treestill works with, whatever grew it. Users get it wrapped, as `treestill.Tree`."""

import copy
import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import rfc8785

from treestill._base.arrays import Floats, Indices, np
from treestill._base.errors import TreeFormatError
from treestill._tree.batch import BatchEvaluator
from treestill._tree.conditions import Condition, merge
from treestill._tree.document import Label, Side, Split, TreeDocument
from treestill._tree.encoding import Encoder, encode_in_parts, to_rows
from treestill._tree.explanation import TreeExplanation, TreeWording
from treestill._tree.links import apply_link, choose_classes
from treestill._tree.measures import Measures, measure
from treestill._tree.validation import validate

if TYPE_CHECKING:
    from treestill._tree.flat import FlatTree

# Up to this many rows are also scored without the compiler, which takes a second to load.
ROWS_AT_ONCE = 512


class FrozenTree:
    """A validated tree. It is shared between threads: change nothing that it holds.

    Methods that take `data` accept a data frame, a list of `{feature: value}` records, a dict of columns,
    or an array whose columns are in the order of `feature_names`.
    """

    def __init__(self, document: Any) -> None:
        self.document = validate(document)
        self.features = self.document["features"]
        self.nodes = {node["id"]: node for node in self.document["nodes"]}
        self.cutoff = (self.document.get("cutoff") or 0.5) if self.task == "binary" else None

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load what `to_json` gave."""
        return cls(parse_document(text))

    def to_dict(self) -> TreeDocument:
        """Return a copy of the tree as plain JSON values."""
        return copy.deepcopy(self.document)

    def to_json(self) -> str:
        """Return the tree as RFC 8785 canonical JSON."""
        return rfc8785.dumps(self.document).decode()  # type: ignore[arg-type]

    @cached_property
    def sha256(self) -> str:
        """The hash of `to_json()`, which identifies the tree."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @property
    def task(self) -> str:
        return self.document["task"]

    @property
    def classes(self) -> list[Label] | None:
        classes = self.document["classes"]
        return None if classes is None else list(classes)

    @property
    def feature_names(self) -> list[str]:
        return [feature["name"] for feature in self.features]

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes) + 1) // 2

    def predict(self, data: Any) -> Floats:
        """Return the (rows, outputs) outputs; a classifier's are its probabilities in `classes` order."""
        return self.run(data)[1]

    def apply(self, data: Any) -> Indices:
        """Return the id of each row's leaf."""
        return self.run(data)[0]

    def explain(self, data: Any) -> list[TreeExplanation]:
        """Return each row's path, rule, output, contributions and warnings."""
        records, explanations = to_rows(self.features, data), []
        for start in range(0, len(records), ROWS_AT_ONCE):
            part = records[start : start + ROWS_AT_ONCE]
            rows = self.encoder({name: [record[name] for record in part] for name in self.feature_names}, len(part))
            account = self.flat.account(rows.matrix)
            explanations += self.wording.explanations(rows, account, apply_link(self.document["link"], account.scores))
            for row, _, warning in self.wording.warnings(rows, account.leaves):
                explanations[start + row]["warnings"].append(warning)
        return explanations

    @cached_property
    def evaluator(self) -> BatchEvaluator:
        return BatchEvaluator(self.features, self.nodes)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.features)

    @cached_property
    def flat(self) -> "FlatTree":
        from treestill._tree.flat import FlatTree  # A tree can be read and printed without NumPy.

        return FlatTree(self.evaluator)

    @cached_property
    def wording(self) -> TreeWording:
        return TreeWording(self)

    def measures(self) -> Measures:
        """Return the tree's size and complexity, and each feature's share of the splits."""
        return measure(self.nodes)

    def run(self, data: Any) -> tuple[Indices, Floats]:
        """Return each row's leaf id and outputs."""
        count, parts = encode_in_parts(self.features, data)
        leaves, scores = np.empty(count, dtype=np.int64), np.empty((count, len(self.nodes[0]["mean_score"])))
        for rows, part in parts:
            leaves[rows], scores[rows] = self.score(part)
        return leaves, apply_link(self.document["link"], scores)

    def score(self, matrix: Floats) -> tuple[Indices, Floats]:
        """Return each encoded row's leaf id and its (rows, scores) scores."""
        if 0 < len(matrix) <= ROWS_AT_ONCE:
            return self.flat.account(matrix)[:2]
        from treestill._tree.compiled import run_compiled

        return run_compiled(self.flat, matrix)

    def class_indices(self, probabilities: Floats) -> Indices:
        return choose_classes(probabilities, self.cutoff)

    def labels(self, outputs: Floats) -> list[Label | None]:
        classes = self.document["classes"]
        return [classes[at] for at in self.class_indices(outputs).tolist()] if classes else [None] * len(outputs)

    def label(self, output: Sequence[float]) -> Label | None:
        """Return the class that these probabilities choose, be they the tree's or the black box's."""
        classes = self.document["classes"]
        if classes is None:
            return None
        if self.cutoff is not None:
            return classes[int(output[1] > self.cutoff)]
        return classes[max(range(len(output)), key=output.__getitem__)]

    @cached_property
    def conditions(self) -> dict[int, list[Condition]]:
        """The merged conditions that lead to each leaf, from the leftmost leaf to the rightmost."""
        conditions = {}
        pending: list[tuple[int, list[tuple[Split, Side]]]] = [(0, [])]
        while pending:
            node_id, steps = pending.pop()
            node = self.nodes[node_id]
            if "leaf" in node:
                conditions[node_id] = merge(steps)
            else:
                pending.append((node["right"], [*steps, (node["split"], "right")]))
                pending.append((node["left"], [*steps, (node["split"], "left")]))
        return conditions


def parse_document(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise TreeFormatError(f"The tree is not valid JSON: {error}.") from None
