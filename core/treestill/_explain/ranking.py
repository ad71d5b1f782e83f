"""Chooses each row's reasons and reason codes from its attributions, by the rules of format 3."""

from typing import NamedTuple

import numpy as np

from treestill._attribute.attributed import NONE, Legend, Method, Review, cells_of
from treestill._base.arrays import Columns, Floats, Indices, Mask
from treestill._explain.codes import ReasonTable
from treestill._explain.reasons import DIRECTIONS, MOST_REASONS, NEGLIGIBLE, NEGLIGIBLE_SHARE, SURE_ERRORS

_DOUBTFUL = Review.UNFAMILIAR | Review.UNMIXABLE | Review.UNACCOUNTED


class _Forces(NamedTuple):
    """What each (row, candidate) does to the `output` that counts. `weight` ranks it, and `doubt` is its error."""

    output: Indices
    effect: Floats
    error: Floats
    weight: Floats
    doubt: Floats


class Ranker:
    """For one version and one table of codes. `units` is None for a classifier, and else 1 over each spread."""

    def __init__(self, legend: Legend, table: ReasonTable | None, units: Floats | None) -> None:
        self._legend, self._table, self._units = legend, table, units
        self._position = {code.code: at for at, code in enumerate(table.codes if table else ())}
        self._is_hidden = np.array([*(not code.disclose for code in (table.codes if table else ())), False])
        lone = (NONE if at in legend.joint else self._code(one["name"], [], {}) for at, one in enumerate(legend.groups))
        self._codes = np.array([*lone])

    def rank(self, figures: np.ndarray, columns: Columns) -> None:
        """Fill in the reasons and the codes of rows that have their effects and their subject."""
        rows, shown = np.arange(len(figures))[:, None], figures["codes"].shape[1]
        features = self._forces(figures["effects"], figures["errors"], figures["subject"])
        codes = self._codes_of(columns, len(figures))
        # The first sentence of a row that the tree has wrong says so.
        room = MOST_REASONS - ((figures["agrees"] == 0) & ~np.isnan(figures["black_box"][:, 0]))[:, None]
        best, is_listed, withheld = _strongest(features.weight, self._is_hidden[codes], room)
        figures["reason_features"] = np.where(is_listed & (np.arange(best.shape[1]) < room), best, NONE)[:, :shown]
        figures["reason_outputs"] = features.output[rows, best[:, :shown]]

        forces, strongest = features, best
        if self._table:
            forces, heads = self._summed(figures, codes)
            best, is_listed, withheld_code = _strongest(forces.weight, self._is_hidden[codes], MOST_REASONS)
            withheld |= withheld_code
            strongest = self._strongest_members(figures, forces, heads, best)
        output, effect, error, weight, doubt = (part[rows, best] for part in forces)
        # A rank is certain if it is clear of both its neighbours, and of 0.
        is_clear = np.ones((len(figures), best.shape[1] + 1), dtype=bool)
        is_clear[:, 1:-1] = weight[:, :-1] - weight[:, 1:] > SURE_ERRORS * np.hypot(doubt[:, :-1], doubt[:, 1:])
        is_clear[:, 1:-1] |= ~is_listed[:, 1:] | (figures["method"] == Method.EXACT)[:, None]
        is_trusted = (figures["review"] & int(_DOUBTFUL) == 0)[:, None]
        certain = is_trusted & is_clear[:, :-1] & is_clear[:, 1:] & (weight > SURE_ERRORS * doubt)
        listed = {"codes": codes[rows, best], "code_outputs": output, "code_effects": effect, "code_errors": error}
        for name, part in (listed | {"certain": certain}).items():
            figures[name] = (part * is_listed)[:, :shown]
        figures["code_features"] = np.where(is_listed, strongest, NONE)[:, :shown]
        none = ~is_listed[:, 0] & ~withheld
        figures["review"] |= (withheld * int(Review.WITHHELD) | none * int(Review.NO_REASON)).astype(np.uint16)

    def _forces(self, effects: Floats, errors: Floats, subject: Indices) -> _Forces:
        """A regressor's subject is a direction, then an output. With none it gets both, on the output moved most."""
        rows, candidates = np.arange(len(effects))[:, None], np.arange(effects.shape[1])
        if self._units is None:
            output = np.broadcast_to(subject[:, None], effects.shape[:2])
            effect, error = effects[rows, candidates, output], errors[rows, candidates, output]
            return _Forces(output, effect, error, effect, error)
        named = subject[:, None] - len(DIRECTIONS)
        sign = np.array([*DIRECTIONS.values(), 0])[np.minimum(subject, len(DIRECTIONS))][:, None, None]  # NONE too.
        weights = np.where(sign, sign * effects, np.abs(effects)) * self._units
        at = rows, candidates, (output := np.where(named >= 0, named, weights.argmax(axis=2)))
        return _Forces(output, effects[at], errors[at], weights[at], errors[at] * self._units[output])

    def _summed(self, figures: np.ndarray, codes: Indices) -> tuple[_Forces, Indices]:
        """Add each code's features up at the first of them, its head. The others are left with nothing."""
        count, width = codes.shape
        keys = np.where(codes == NONE, len(self._is_hidden) + np.arange(width), codes)
        keys = keys + (len(self._is_hidden) + width) * np.arange(count)[:, None]
        _, firsts, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        heads = firsts[inverse]
        sums: list[Floats] = [
            np.stack(
                [np.bincount(heads, part.ravel(), codes.size) for part in np.moveaxis(own, 2, 0)], axis=1, dtype=float
            )
            for own in (figures["effects"], np.square(figures["errors"]))
        ]
        effects, variances = (own.reshape(figures["effects"].shape) for own in sums)
        return self._forces(effects, np.sqrt(variances), figures["subject"]), heads.reshape(codes.shape) % width

    def _strongest_members(self, figures: np.ndarray, forces: _Forces, heads: Indices, best: Indices) -> Indices:
        """Return, for each listed code, the feature of it that does most in the code's own direction."""
        rows = np.arange(len(best))[:, None]
        effects = figures["effects"][rows, :, forces.output[rows, best]] * np.sign(forces.effect[rows, best])[..., None]
        return np.where(heads[:, None] == best[..., None], effects, -np.inf).argmax(axis=2)

    def _codes_of(self, columns: Columns, count: int) -> Indices:
        codes = np.tile(self._codes, (count, 1))
        for at in self._legend.joint if self._table else ():
            name, members = self._legend.groups[at]["name"], self._legend.groups[at]["columns"]
            rows = (dict(zip(members, cells, strict=True)) for cells in cells_of(columns, members))
            codes[:, at] = [self._code(name, members, row) for row in rows]
        return codes

    def _code(self, feature: str, columns: list[str], row: dict[str, object]) -> int:
        code = self._table.code_of(feature, columns, row) if self._table else None
        return NONE if code is None else self._position[code.code]


def _strongest(weights: Floats, is_hidden: Mask, room: Indices | int) -> tuple[Indices, Mask, Mask]:
    """Return the strongest that may be disclosed, which of them are more than rounding, and if one was withheld."""
    rows = np.arange(len(weights))[:, None]
    least = np.maximum(NEGLIGIBLE, NEGLIGIBLE_SHARE * np.abs(weights).max(axis=1, keepdims=True))
    withheld = np.zeros(len(weights), dtype=bool)
    if is_hidden.any():
        best = np.argsort(-weights, axis=1, kind="stable")[:, :MOST_REASONS]
        withheld = (is_hidden[rows, best] & (weights[rows, best] > least) & (np.arange(best.shape[1]) < room)).any(
            axis=1
        )
        weights = np.where(is_hidden, 0.0, weights)
    best = np.argsort(-weights, axis=1, kind="stable")[:, : MOST_REASONS + 1]
    return best, weights[rows, best] > least, withheld
