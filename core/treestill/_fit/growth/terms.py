"""Terms and leaf models as they are while a tree grows, and their compiled evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices, Mask
from treestill._fit.growth.prefetch import fetch_ahead
from treestill._tree.document import Basis, Stump

BASIS_CODES = {basis: code for code, basis in enumerate(get_args(Basis))}
_LINEAR, _SQUARE, _ABOVE, _BELOW, _STEP, _IN, _MISSING = range(len(BASIS_CODES))
_BLOCK_ROWS = 64


class Term(NamedTuple):
    """One function of one column of the sample. `levels` are level codes."""

    column: int
    basis: Basis = "linear"
    knot: float = 0.0
    levels: tuple[int, ...] = ()


@dataclass
class LeafFit:
    """A fitted leaf, in the table's own units. Terms whose coefficients are all 0 are dropped on freezing."""

    terms: list[Term]
    fill: dict[int, float]  # by column; a numeric column without one gets its mean in the leaf
    intercept: Floats  # (scores,)
    coef: Floats  # (terms, scores)
    sse: float
    df: float
    stumps: list[Stump] = field(default_factory=list)
    depths: list[int] | None = None  # of the node that each term belongs to, where that may be above the leaf

    def scores(self, x: Floats, rows: Indices, bounds: Floats | None = None) -> Floats:
        """Return the (rows, scores) scores, clamping to (features, 2) `bounds` if given."""
        if bounds is not None:
            x, rows = np.clip(x[rows], bounds[:, 0], bounds[:, 1]), np.arange(len(rows))
        return self.intercept + term_values(self.terms, self.fill, x, rows) @ self.coef


def term_values(terms: Sequence[Term], fill: Mapping[int, float], x: Floats, rows: Indices) -> Floats:
    """Return the (rows, terms) basis values."""
    values = np.empty((len(rows), len(terms)))
    write_term_values(pack_terms(terms, fill), x, rows, np.zeros(len(terms)), values, 0)
    return values


PackedTerms = tuple[Indices, Indices, Floats, Floats, Mask]


def pack_terms(terms: Sequence[Term], fill: Mapping[int, float]) -> PackedTerms:
    """Lay terms out as arrays for the kernels."""
    members = np.zeros(
        (len(terms), 1 + max((max(term.levels) for term in terms if term.levels), default=0)), dtype=bool
    )
    for index, term in enumerate(terms):
        if term.levels:
            members[index, list(term.levels)] = True
    return (
        np.array([term.column for term in terms], dtype=np.int64),
        np.array([BASIS_CODES[term.basis] for term in terms], dtype=np.int64),
        np.array([term.knot for term in terms], dtype=np.float64),
        np.array([fill.get(term.column, 0.0) for term in terms], dtype=np.float64),
        members,
    )


@njit(cache=True, nogil=True)
def write_term_values(packed: PackedTerms, x: Floats, rows: Indices, centre: Floats, out: Floats, first: int) -> None:
    """Write each term's value, less its centre, into `out` from column `first` on."""
    columns, bases, knots, fills, members = packed
    block = np.zeros(_BLOCK_ROWS)
    # A block of rows at a time, so that the basis is looked at once per block and each loop has no branch.
    for start in range(0, len(rows), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(rows) - start)
        some_rows, into = rows[start:], out[start:]
        # First every term as if it were linear: most are, and whole rows are the fastest to read and write.
        for i in range(count):
            fetch_ahead(x, some_rows, i)
            row = np.uint64(some_rows[i])
            for t in range(len(columns)):
                number = x[row, np.uint64(columns[t])]
                into[i, np.uint64(first + t)] = (fills[t] if np.isnan(number) else number) - centre[t]
        for t in range(len(columns)):
            if bases[t] == _LINEAR:
                continue
            basis, knot, column, place = bases[t], knots[t], np.uint64(columns[t]), np.uint64(first + t)
            for i in range(count):
                block[i] = x[np.uint64(some_rows[i]), column]
            if basis == _MISSING:
                for i in range(count):
                    block[i] = 1.0 * np.isnan(block[i])
            elif basis == _IN:
                for i in range(count):
                    block[i] = 1.0 * members[t, int(block[i])] if 0 <= block[i] < members.shape[1] else 0.0
            else:
                _apply_basis(block, basis, knot, fills[t])
            shift = centre[t]
            for i in range(count):
                into[i, place] = block[i] - shift


@njit(cache=True, nogil=True)
def _apply_basis(block: Floats, basis: int, knot: float, fill: float) -> None:
    for i in range(len(block)):
        number = fill if np.isnan(block[i]) else block[i]
        if basis == _ABOVE:
            number = number - knot if number > knot else 0.0
        elif basis == _BELOW:
            number = knot - number if number < knot else 0.0
        elif basis == _STEP:
            number = 1.0 if number > knot else 0.0
        elif basis == _SQUARE:
            number *= number
        block[i] = number


@njit(cache=True, nogil=True)
def column_summary(x: Floats, rows: Indices) -> tuple[Floats, Floats, Indices]:
    """Return each column's (low, high), mean and count of missing values. An empty column gives zeros."""
    width = x.shape[1]
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    total, missing = np.zeros(width), np.zeros(width, dtype=np.int64)
    for index, row in enumerate(rows):
        fetch_ahead(x, rows, index)
        for j in range(width):
            value = x[row, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            total[j] += 0.0 if np.isnan(value) else value
            missing[j] += np.isnan(value)
    bounds = np.zeros((width, 2))
    for j in range(width):
        if missing[j] < len(rows):
            bounds[j, 0], bounds[j, 1] = low[j], high[j]
            total[j] = min(max(total[j] / (len(rows) - missing[j]), low[j]), high[j])
    return bounds, total, missing
