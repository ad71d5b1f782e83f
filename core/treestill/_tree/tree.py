"""The one tree type, whatever grew it."""

import copy
import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import rfc8785

from treestill._arrays import Floats, Indices
from treestill._errors import TreeFormatError
from treestill._tree.batch import BatchEvaluator
from treestill._tree.conditions import Condition, merge
from treestill._tree.document import Label, Side, Split, TreeDocument
from treestill._tree.encoding import encode_in_parts, to_rows
from treestill._tree.explanation import TreeExplanation, explain_row
from treestill._tree.links import apply_link, choose_classes
from treestill._tree.measures import Measures, measure
from treestill._tree.validation import validate

# Above any request to the service, so that serving never waits for a compile.
_ROWS_WORTH_THE_COMPILER = 50_000
# In a process that has loaded the compiler anyway, to fit a tree.
_ROWS_WORTH_A_KERNEL = 500


class Tree:
    """An immutable, validated tree in format 1.

    Methods that take `data` accept a data frame, a list of `{feature: value}` records, a dict of columns,
    or an array whose columns are in the order of `feature_names`.
    """

    def __init__(self, document: Any) -> None:
        self._document = validate(document)
        self._features = self._document["features"]
        self._nodes = {node["id"]: node for node in self._document["nodes"]}
        self._known_levels = {feature["name"]: frozenset(feature.get("levels", ())) for feature in self._features}
        self._evaluator = BatchEvaluator(self._features, self._nodes)
        self._cutoff = (self._document.get("cutoff") or 0.5) if self.task == "binary" else None

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        """Load what `to_dict` gave. Raises `TreeFormatError` if it is not a valid tree."""
        return cls(document)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load what `to_json` gave."""
        try:
            document = json.loads(text)
        except ValueError as error:
            raise TreeFormatError(f"The tree is not valid JSON: {error}.") from None
        return cls(document)

    def to_dict(self) -> TreeDocument:
        """Return a copy of the tree as plain JSON values."""
        return copy.deepcopy(self._document)

    def to_json(self) -> str:
        """Return the tree as RFC 8785 canonical JSON."""
        return rfc8785.dumps(self._document).decode()  # type: ignore[arg-type]

    @cached_property
    def sha256(self) -> str:
        """The hash of `to_json()`, which identifies the tree."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @property
    def task(self) -> str:
        return self._document["task"]

    @property
    def classes(self) -> list[Label] | None:
        classes = self._document["classes"]
        return None if classes is None else list(classes)

    @property
    def feature_names(self) -> list[str]:
        return [feature["name"] for feature in self._features]

    @property
    def n_leaves(self) -> int:
        return (len(self._nodes) + 1) // 2

    def predict(self, data: Any) -> Floats:
        """Return the (rows, outputs) outputs; a classifier's are its probabilities in `classes` order."""
        return self._run(data)[1]

    def apply(self, data: Any) -> Indices:
        """Return the id of each row's leaf."""
        return self._run(data)[0]

    def explain(self, data: Any) -> list[TreeExplanation]:
        """Return each row's path, rule, output, contributions and warnings."""
        return [explain_row(self, row) for row in to_rows(self._features, data)]

    def measures(self) -> Measures:
        """Return the tree's size and complexity, and each feature's share of the splits."""
        return measure(self._nodes)

    def rules(self) -> list[Any]:
        """Return one entry per leaf, with its merged conditions and its formula."""
        from treestill._render.rules import rules

        return rules(self)

    def to_svg(self, highlight: Any = None) -> str:
        """Draw the tree. `highlight` is a `{feature: value}` record whose path is marked."""
        from treestill._render.diagram import draw_tree

        return draw_tree(self, highlight=None if highlight is None else self.explain([highlight])[0]["leaf"])

    def to_onnx(self) -> bytes:
        """Return the tree as a serialised ONNX model."""
        from treestill._render.onnx_export import export_onnx

        return export_onnx(self)

    def __str__(self) -> str:
        from treestill._render.text import tree_text

        return tree_text(self)

    def __repr__(self) -> str:
        return f"<Tree {self._document['algorithm']}, {self.task}, {self.n_leaves} leaves>"

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self._document == other._document

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __reduce__(self) -> tuple[type[Self], tuple[TreeDocument]]:
        return type(self), (self._document,)

    # The rest is shared within Treestill, and is not public.

    def _run(self, data: Any) -> tuple[Indices, Floats]:
        """Return each row's leaf id and outputs."""
        count, parts = encode_in_parts(self._features, data)
        least = _ROWS_WORTH_A_KERNEL if "numba" in sys.modules else _ROWS_WORTH_THE_COMPILER
        run = self._evaluator.run if count < least else self._compiled
        leaves, scores = np.empty(count, dtype=np.int64), np.empty((count, len(self._nodes[0]["mean_score"])))
        for rows, part in parts:
            leaves[rows], scores[rows] = run(part)
        return leaves, apply_link(self._document["link"], scores)

    @cached_property
    def _compiled(self) -> Callable[[Floats], tuple[Indices, Floats]]:
        from treestill._tree.compiled import compile_tree

        return compile_tree(self._evaluator)

    def _class_indices(self, probabilities: Floats) -> Indices:
        return choose_classes(probabilities, self._cutoff)

    def _label(self, output: Sequence[float]) -> Label | None:
        """Return the class that these probabilities choose, be they the tree's or the black box's."""
        classes = self._document["classes"]
        if classes is None:
            return None
        if self._cutoff is not None:
            return classes[int(output[1] > self._cutoff)]
        return classes[max(range(len(output)), key=output.__getitem__)]

    @cached_property
    def _conditions(self) -> dict[int, list[Condition]]:
        """The merged conditions that lead to each leaf, from the leftmost leaf to the rightmost."""
        conditions = {}
        pending: list[tuple[int, list[tuple[Split, Side]]]] = [(0, [])]
        while pending:
            node_id, steps = pending.pop()
            node = self._nodes[node_id]
            if "leaf" in node:
                conditions[node_id] = merge(steps)
            else:
                pending.append((node["right"], [*steps, (node["split"], "right")]))
                pending.append((node["left"], [*steps, (node["split"], "left")]))
        return conditions
