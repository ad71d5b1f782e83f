"""Reads what the branches of a tree ensemble compare each of its columns with."""

import math
from collections import defaultdict
from itertools import takewhile
from typing import Any

from onnx.onnx_pb import NodeProto, TensorProto

from treestill._blackbox.child.graph import attribute, values_of

ByPosition = dict[int, set[float]]

# TreeEnsemble numbers the modes that TreeEnsembleRegressor and TreeEnsembleClassifier name.
_CUTS = frozenset(["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", 0, 1, 2, 3])
_EQUALITIES = frozenset(["BRANCH_EQ", "BRANCH_NEQ", 4, 5])
_MEMBERSHIP = 6


def tests_of(node: NodeProto) -> tuple[ByPosition, ByPosition]:
    """Return the thresholds, and the values that are tested for equality."""
    cuts: ByPosition = defaultdict(set)
    codes: ByPosition = defaultdict(set)
    values = _listed(node, "nodes_values") or _listed(node, "nodes_values_as_tensor") or _listed(node, "nodes_splits")
    members = iter(_listed(node, "membership_values"))
    modes, positions = _listed(node, "nodes_modes"), _listed(node, "nodes_featureids")
    for mode, position, value in zip(modes, positions, values, strict=False):
        if mode in _CUTS:
            cuts[position].add(value)
        elif mode in _EQUALITIES:
            codes[position].add(value)
        elif mode == _MEMBERSHIP:  # The sets follow one another, each ended by a NaN.
            codes[position].update(takewhile(lambda member: not math.isnan(member), members))
    return cuts, codes


def _listed(node: NodeProto, name: str) -> list[Any]:
    found = attribute(node, name, [])
    return (values_of(found) or []) if isinstance(found, TensorProto) else found
