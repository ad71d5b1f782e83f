"""The scale on which a black box's outputs are attributed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from treestill._base.arrays import Floats
from treestill._inputs.schema import LARGEST_MAGNITUDE

ScaleName = Literal["output", "log_odds"]

# Nearer to 0 or 1 than this, a float32 probability says nothing of the odds.
_SUREST = 1e-7


@dataclass(frozen=True)
class Scale:
    """Of two classes only the second gets a score, since the first is its mirror image."""

    name: ScaleName
    is_binary: bool

    def of(self, outputs: Floats) -> Floats:
        """Put (..., outputs) outputs on this scale. What is no answer becomes NaN."""
        outputs = np.where(np.abs(outputs) <= LARGEST_MAGNITUDE, outputs, np.nan)
        if self.name == "output":
            return outputs
        sure = np.clip(outputs, _SUREST, None)
        return np.log(sure / np.clip(outputs.sum(axis=-1, keepdims=True) - outputs, _SUREST, None))

    def scores(self, outputs: Floats) -> Floats:
        return self.of(outputs)[..., int(self.is_binary) :]

    def outputs(self, scores: Floats) -> Floats:
        """Undo `scores`."""
        own = scores if self.name == "output" else 1 / (1 + np.exp(-scores))
        return np.concatenate([1 - own, own], axis=-1) if self.is_binary else own

    def per_output(self, scores: Floats, mirror: float = -1.0) -> Floats:
        """Give changes of (..., scores) scores for every output. Their variances take a `mirror` of 1."""
        return scores * (mirror, 1.0) if self.is_binary else scores
