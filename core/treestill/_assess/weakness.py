"""When the tree's fit to one part of the rows, a leaf or a group, is flagged as weak."""

import math

from treestill._assess.metrics import Yardstick
from treestill._assess.shapes import Metrics
from treestill._base.wording import percent

LEAST_ROWS_TO_JUDGE = 10
_LEAST_AGREEMENT = 0.8
_LEAST_WITHIN_TOLERANCE = 0.5
_LARGEST_ERROR = 0.5
_ERROR_WORTH_COMPARING = 0.25
_MOST_TIMES_THE_WHOLE = 2.0


def weakness(part: Metrics, whole: Metrics, yardstick: Yardstick, rows: str) -> str | None:
    """Return why a part is weak, or None. `rows` names what both were measured on, such as "held-out rows".

    A part's own R² is no guide: where the black box hardly varies, a close fit can have a negative one.
    """
    if part["n"] < LEAST_ROWS_TO_JUDGE:
        return None
    on = f"On its {part['n']:,} {rows}"
    agreement, within = part.get("agreement"), part.get("within_tolerance")
    if agreement is not None and agreement < _LEAST_AGREEMENT:
        return f"{on}, the tree gives the black box's label for only {percent(agreement, in_prose=True)}."
    error, overall = _relative_error(part, yardstick), _relative_error(whole, yardstick)
    if error > _LARGEST_ERROR:
        return f"{on}, the tree's RMSE is {error:.2f} times the black box's standard deviation over all rows."
    if within is not None and within < _LEAST_WITHIN_TOLERANCE:
        return f"{on}, the tree is within tolerance of the black box for only {percent(within, in_prose=True)}."
    if error > max(_ERROR_WORTH_COMPARING, _MOST_TIMES_THE_WHOLE * overall) and overall:
        return f"{on}, the tree's RMSE is {error / overall:.1f} times its RMSE over all rows."
    return None


def _relative_error(metrics: Metrics, yardstick: Yardstick) -> float:
    """Return the RMSE in standard deviations of the black box on all fitting rows."""
    if "by_output" in metrics:
        pairs = zip(metrics["by_output"], yardstick.spread, strict=True)
        return max((output["rmse"] / spread for output, spread in pairs if spread), default=0.0)
    spread = math.hypot(*yardstick.spread) / math.sqrt(len(yardstick.spread))
    return (metrics["rmse"] or 0.0) / spread if spread else 0.0
