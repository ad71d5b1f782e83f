"""At distillation: chooses how many walks an ensemble's explanation takes, and measures how wrong that leaves it."""

from dataclasses import replace
from typing import Any

import numpy as np

from treestill._attribute.ensemble.attributor import EnsembleAttributor
from treestill._attribute.ensemble.model import Ensemble
from treestill._attribute.ensemble.sampled import MOST_PAIRS, PAIRS_AT_ONCE, Sampler
from treestill._attribute.estimates import Calibration
from treestill._attribute.proxy.bins import bin_columns
from treestill._attribute.proxy.model import Proxy
from treestill._attribute.walks import Background
from treestill._base.arrays import Columns, Floats, take

_TARGET_ERROR = 0.001
_TRIAL_ROWS, _TRIAL_PAIRS = 64, 256


def prepare_ensemble(
    ensemble: Ensemble, proxy: Proxy, background: Background, trial: Columns, **shared: Any
) -> tuple[EnsembleAttributor, dict[str, Any]]:
    """Return the attributor, and its part of the report. `proxy` is empty, and `shared` are any attributor's fields."""
    placed = ensemble.place(take(trial, slice(_TRIAL_ROWS)))
    effects, pairs, noise = (exact := ensemble.effects(placed)), 0, 0.0
    stand_ins = np.empty((len(proxy.bins), 0), np.uint8)
    if not ensemble.is_exact:
        effects, variances = Sampler(ensemble, background.columns).effects(placed, exact, _TRIAL_PAIRS)
        noise = _TRIAL_PAIRS * _relative(variances, effects, shared["is_classifier"])
        pairs = min(PAIRS_AT_ONCE * int(np.ceil(noise / _TARGET_ERROR / PAIRS_AT_ONCE) or 1), MOST_PAIRS)
        stand_ins = _shuffled(proxy, background)
    squares = np.square(effects).mean(axis=0)
    calibration = Calibration(squares, squares, squares, np.zeros(squares.shape[1]))
    attributor = EnsembleAttributor(
        ensemble=ensemble, proxy=proxy, pairs=pairs, stand_ins=stand_ins, calibration=calibration, calls=0, **shared
    )
    if pairs:
        bias = np.square(attributor.stand_in_sampler.effects(placed, exact, _TRIAL_PAIRS)[0] - effects).mean(axis=0)
        attributor = replace(attributor, calibration=replace(calibration, bias=bias))
    walks = {name: attributor.walks_for(calls) for name, calls in (("error", None), ("error_without_calls", 0))}
    report = {"method": "sampled" if pairs else "exact", "walks": walks["error"], "measured_rows": len(effects)}
    return attributor, report | {name: 2 * noise / max(count, 1) for name, count in walks.items()}


def _relative(errors: Floats, effects: Floats, is_classifier: bool) -> float:
    """A regressor's worst output counts."""
    error, truth = (part.sum(axis=None if is_classifier else (0, 1)) for part in (errors, np.square(effects)))
    return float(np.max(error / np.where(truth > 0, truth, 1.0)))


def _shuffled(proxy: Proxy, background: Background) -> np.ndarray:
    """Each column keeps its histogram, and no row is left. Only a one-hot set stays together."""
    binned, random = bin_columns(proxy.bins, background.columns), np.random.default_rng(0)
    orders = [random.permutation(binned.shape[1]) for _ in proxy.groups]
    for column, group in enumerate(proxy.group_of):
        binned[column] = (
            binned[column, orders[group]] if "levels" in proxy.groups[group] else random.permutation(binned[column])
        )
    return binned
