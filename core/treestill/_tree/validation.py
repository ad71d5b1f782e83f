"""Refuses a document that is not a whole, consistent tree."""

import math
from typing import Any

from pydantic import TypeAdapter, ValidationError

from treestill._base.errors import TreeFormatError
from treestill._tree.document import KNOTTED_BASES, Feature, Leaf, Node, Split, TreeDocument, format_for
from treestill._tree.sharing import sharing_fault

_SHAPE = TypeAdapter(TreeDocument)
_LINKS = {
    "regression": ("identity", "log"),
    "multi_output": ("identity", "log"),
    "binary": ("logistic", "softmax", "probability"),
    "multiclass": ("softmax", "probability"),
}
_MEAN_TOLERANCE = 1e-6


def validate(document: Any) -> TreeDocument:
    """Return a checked copy of `document`, or raise `TreeFormatError`."""
    if isinstance(document, dict) and document.get("format", 1) not in (1, 2):
        raise TreeFormatError(f"This release reads tree formats 1 and 2, not format {document['format']!r}.")
    try:
        tree = _SHAPE.validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the top"
        raise TreeFormatError(f"Invalid tree at {place}: {fault['msg']}.") from None
    _check_task(tree)
    features = _check_features(tree["features"])
    _check_links_between_nodes(tree["nodes"])
    scores = 1 if tree["link"] == "logistic" else len(tree["outputs"])
    for node in tree["nodes"]:
        place = f"node {node['id']}"
        _require(len(node["mean_score"]) == scores, f"{place} needs {scores} mean_score entries")
        outputs = node.get("mean_output", tree["outputs"])
        _require(len(outputs) == len(tree["outputs"]), f"{place} needs one mean_output entry per output")
        if "split" in node:
            _check_split(node["split"], features, place)
        else:
            _check_leaf(node["leaf"], features, scores, place)
            _check_means(node, place)
    fault_in_marks = sharing_fault({node["id"]: node for node in tree["nodes"]})
    _require(not fault_in_marks, fault_in_marks)
    return tree


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise TreeFormatError(f"Invalid tree: {fault}.")


def _check_task(tree: TreeDocument) -> None:
    task, classes, width = tree["task"], tree["classes"], len(tree["outputs"])
    _require(tree["link"] in _LINKS[task], f"link '{tree['link']}' does not suit task '{task}'")
    suits = {"regression": width == 1, "multi_output": width > 1, "binary": width == 2, "multiclass": width > 0}
    _require(suits[task], f"task '{task}' cannot have {width} outputs")
    _require(tree["format"] == format_for(tree["link"]), "link 'log' goes with format 2, and any other with format 1")
    if tree["link"] in ("identity", "log"):
        _require(classes is None, f"task '{task}' has no classes")
    else:
        _require(classes is not None and len(set(classes)) == len(classes) == width, "each output needs its own class")
    cutoff = tree.get("cutoff")
    _require(cutoff is None or 0 < cutoff < 1, "cutoff must lie between 0 and 1")


def _check_features(features: list[Feature]) -> dict[str, Feature]:
    by_name = {feature["name"]: feature for feature in features}
    _require(len(by_name) == len(features), "two features share a name")
    for name, feature in by_name.items():
        levels = feature.get("levels")
        _require(
            (levels is None) == (feature["kind"] == "numeric"), f"only a categorical '{name}' has, and needs, levels"
        )
        _require(levels is None or len(set(levels)) == len(levels), f"'{name}' lists a level twice")
    return by_name


def _check_links_between_nodes(nodes: list[Node]) -> None:
    unreached = {node["id"]: node for node in nodes}
    _require(len(unreached) == len(nodes), "two nodes share an id")
    pending = [0]
    while pending:
        node_id = pending.pop()
        _require(node_id in unreached, f"node {node_id} is absent or is reached twice")
        node = unreached.pop(node_id)
        parts = {"split", "left", "right", "leaf"} & node.keys()
        _require(
            parts in ({"leaf"}, {"split", "left", "right"}), f"node {node_id} needs a leaf, or a split and two children"
        )
        if "split" in node:
            pending += [node["left"], node["right"]]
    _require(not unreached, f"nodes {sorted(unreached)} cannot be reached from the root")


def _feature(name: str, features: dict[str, Feature], place: str) -> Feature:
    _require(name in features, f"{place} uses '{name}', which is not a feature")
    return features[name]


def _check_split(split: Split, features: dict[str, Feature], place: str) -> None:
    feature = _feature(split["feature"], features, place)
    parts = {"threshold", "left_levels", "right_levels", "unseen"} & split.keys()
    if feature["kind"] == "numeric":
        _require(parts == {"threshold"}, f"{place} splits a number, so it needs a threshold and no levels")
        return
    _require(parts == {"left_levels", "right_levels", "unseen"}, f"{place} needs left_levels, right_levels and unseen")
    left, right = set(split["left_levels"]), set(split["right_levels"])
    _require(not left & right, f"{place} sends a level both ways")
    _require(left | right <= set(feature["levels"]), f"{place} names a level that '{feature['name']}' lacks")


def _check_leaf(leaf: Leaf, features: dict[str, Feature], scores: int, place: str) -> None:
    _require(len(leaf["intercept"]) == scores, f"{place} needs {scores} intercept entries")
    for name, (low, high) in leaf.get("bounds", {}).items():
        _require(
            _feature(name, features, place)["kind"] == "numeric" and low <= high, f"{place} has bad bounds for '{name}'"
        )
    for stump in leaf.get("stumps", []):
        _check_split(stump["split"], features, place)
    for term in leaf["terms"]:
        name, basis = term["feature"], term["basis"]
        feature = _feature(name, features, place)
        about = f"the {basis} term of '{name}' in {place}"
        _require(len(term["coef"]) == scores, f"{about} needs {scores} coef entries")
        _require(("knot" in term) == (basis in KNOTTED_BASES), f"{about} has a knot too many or too few")
        if basis == "in":
            known = "levels" in term and "levels" in feature and set(term["levels"]) <= set(feature["levels"])
            _require(known, f"{about} needs levels of a categorical feature")
        elif basis != "missing":
            _require(feature["kind"] == "numeric", f"{about} needs a numeric feature")
            _require(name in leaf.get("fill", {}), f"{about} needs a fill value")


def _check_means(node: Node, place: str) -> None:
    """Contributions add up to the score only if a leaf's mean score is its model's value at the terms' means."""
    leaf = node["leaf"]
    for score, mean in enumerate(node["mean_score"]):
        parts = [leaf["intercept"][score], *(term["coef"][score] * term["mean"] for term in leaf["terms"])]
        size = sum(map(abs, parts))
        adds_up = math.isfinite(size) and abs(sum(parts) - mean) <= _MEAN_TOLERANCE * size
        _require(adds_up, f"the mean_score of {place} is not its intercept plus each coef times its mean")
