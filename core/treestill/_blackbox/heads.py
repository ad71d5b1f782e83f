"""A model's heads, as its child process read them, and the encoder that feeds them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Columns, Floats, Indices

LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(8)


class Unreadable(Exception):
    """Says, in a sentence, why a model's attributions cannot come from its graph."""


@dataclass(frozen=True, kw_only=True)
class Heads:
    """Each head adds to some raw margins. The tables hold whole numbers as floats.

    A tap is a tensor that feeds a head. `encode` gives each tap's (rows, columns) values.
    """

    nodes: Floats  # tap, column, mode, threshold, node if true, node if false, whether NaN is true
    roots: Indices
    members: Floats  # The sets of the nodes that test membership, in order, each ended by a NaN.
    leaves: Floats  # node, margin, weight
    weights: Floats  # tap, column, margin, coefficient
    margins: int
    numbers: Floats  # Every number and every text that the encoder names.
    words: list[str]
    encode: Callable[[Columns], list[Floats]]

    def with_sets(self) -> tuple[Floats, dict[int, Floats]]:
        """Return the nodes, and the values that each one tests for if it tests for any.

        Exporters spell a set as a chain of equalities that share their true child. Each chain becomes one node.
        """
        nodes, ends = self.nodes.copy(), np.flatnonzero(np.isnan(self.members))
        listed = zip(np.flatnonzero(nodes[:, 2] == MEMBER).tolist(), np.split(self.members, ends), strict=False)
        sets = {at: values[~np.isnan(values)] for at, values in listed}
        equalities = {at: nodes[at].tolist() for at in np.flatnonzero(np.isin(nodes[:, 2], (EQ, NEQ))).tolist()}
        links = {
            at: int(node[5])
            for at, node in equalities.items()
            if node[2] == EQ and (other := equalities.get(node[5])) and (*other[:3], other[4]) == (*node[:3], node[4])
        }
        inner = set(links.values())
        for at in equalities:
            chain = [at]
            while at not in inner and chain[-1] in links and len(chain) <= len(links):
                chain.append(links[chain[-1]])
            sets[at], nodes[at, 5], nodes[at, 6] = (
                self.nodes[chain, 3],
                self.nodes[chain[-1], 5],
                self.nodes[chain, 6].max(),
            )
        return nodes, sets
