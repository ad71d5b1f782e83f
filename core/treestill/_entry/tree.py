"""The tree as users hold it."""

from typing import Any, Self

from treestill._base.arrays import Floats, Indices
from treestill._render.diagram import draw_tree
from treestill._render.rule_list import rules
from treestill._render.tariff import tariff
from treestill._render.text import tree_text
from treestill._tree.document import Label, TreeDocument
from treestill._tree.explanation import TreeExplanation
from treestill._tree.frozen import FrozenTree, parse_document
from treestill._tree.measures import Measures


class Tree:
    """An immutable, validated tree.

    Methods that take `data` accept a data frame, a list of `{feature: value}` records, a dict of columns,
    or an array whose columns are in the order of `feature_names`.
    """

    def __init__(self, document: Any) -> None:
        self._frozen = FrozenTree(document)

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        """Load what `to_dict` gave. Raises `TreeFormatError` if it is not a valid tree."""
        return cls(document)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load what `to_json` gave."""
        return cls(parse_document(text))

    def to_dict(self) -> TreeDocument:
        """Return a copy of the tree as plain JSON values."""
        return self._frozen.to_dict()

    def to_json(self) -> str:
        """Return the tree as RFC 8785 canonical JSON."""
        return self._frozen.to_json()

    @property
    def sha256(self) -> str:
        """The hash of `to_json()`, which identifies the tree."""
        return self._frozen.sha256

    @property
    def task(self) -> str:
        return self._frozen.task

    @property
    def classes(self) -> list[Label] | None:
        return self._frozen.classes

    @property
    def feature_names(self) -> list[str]:
        return self._frozen.feature_names

    @property
    def n_leaves(self) -> int:
        return self._frozen.n_leaves

    def predict(self, data: Any) -> Floats:
        """Return the (rows, outputs) outputs; a classifier's are its probabilities in `classes` order."""
        return self._frozen.predict(data)

    def apply(self, data: Any) -> Indices:
        """Return the id of each row's leaf."""
        return self._frozen.apply(data)

    def explain(self, data: Any) -> list[TreeExplanation]:
        """Return each row's path, rule, output, contributions and warnings."""
        return self._frozen.explain(data)

    def measures(self) -> Measures:
        """Return the tree's size and complexity, and each feature's share of the splits."""
        return self._frozen.measures()

    def rules(self) -> list[Any]:
        """Return one entry per leaf, with its merged conditions and its formula."""
        return rules(self._frozen)

    def tariff(self) -> list[Any]:
        """Return a tree with the link `log` as a base rate and relativities, one entry per line of a table."""
        return tariff(self._frozen)

    def to_svg(self, highlight: Any = None) -> str:
        """Draw the tree. `highlight` is a `{feature: value}` record whose path is marked."""
        return draw_tree(self._frozen, None if highlight is None else self.explain([highlight])[0]["leaf"])

    def to_onnx(self) -> bytes:
        """Return the tree as a serialised ONNX model."""
        from treestill._render.onnx_export import export_onnx  # It loads onnx, which is slow.

        return export_onnx(self._frozen)

    def __str__(self) -> str:
        return tree_text(self._frozen)

    def __repr__(self) -> str:
        return f"<Tree {self._frozen.document['algorithm']}, {self.task}, {self.n_leaves} leaves>"

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self._frozen.document == other._frozen.document

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __reduce__(self) -> tuple[type[Self], tuple[TreeDocument]]:
        return type(self), (self._frozen.document,)


def frozen_of(tree: Tree) -> FrozenTree:
    """Return what a user's tree wraps, for the packages below."""
    return tree._frozen  # noqa: SLF001
