"""Drift over time."""

import math
from collections.abc import Sequence
from datetime import datetime

from treestill._drift.judging import LEAST_PSI
from treestill._drift.shapes import Drift, DriftPeriod
from treestill._render.plot import DASHED, DOTTED, Plot, legend, ticks
from treestill._render.svg import BLUE, GREEN, INK, MUTED, ORANGE, PURPLE, RULE, markup, picture

_WIDTH, _NARROW_WIDTH, _LEFT, _LEGEND, _LEGEND_LINE = 900, 350, 62, 230, 19
_STYLES = ((BLUE, "circle"), (ORANGE, "square"), (GREEN, "up"), (PURPLE, "diamond"), ("#855c00", "down"))
_STEP_HOURS = {"hour": 1, "day": 24, "week": 7 * 24, "quarter": 91 * 24}
_LEAST_DRAWN = 0.001

_Values = list[float | None]


def drift_chart(drift: Drift, periods: Sequence[DriftPeriod], step: str, *, narrow: bool = False) -> str:
    """Plot each period's PSI, rates and rows. A marker is filled where chance does not explain the PSI.

    A `narrow` chart has each legend above its panel, and not beside it.
    """
    starts = [datetime.fromisoformat(period["start"]) for period in periods]
    times = [(start - starts[0]).total_seconds() / 3600 / _STEP_HOURS[step] for start in starts]
    whole, across = _NARROW_WIDTH if narrow else _WIDTH, (-1, times[-1] + 1)
    width, psi, rates = whole - _LEFT - (34 if narrow else _LEGEND), _psi_lines(drift, periods), _rates(drift, periods)
    over_psi, over_rates = narrow * (len(psi) + 1) * _LEGEND_LINE, narrow * len(rates) * _LEGEND_LINE
    root = picture(whole, 480 + over_psi + over_rates, f"Drift, rates and rows, {step} by {step}.")

    def name(plot: Plot, room: int, line: int, words: str, colour: str, mark: str = "") -> None:
        x, y = _LEFT if narrow else _LEFT + width + 14, plot.top - room + 10 + line * _LEGEND_LINE
        legend(root, x, y, words, colour, mark, None if mark else DOTTED)

    logs = [math.log10(LEAST_PSI / 12), 0, *(log for _, own, _, _, _ in psi for log in own if log is not None)]
    up = min(logs) - 0.1, max(logs) + 0.1
    plot = Plot(root, _LEFT, 10 + over_psi, width, 220, across, up)
    plot.y_axis({power: f"{10**power:g}" for power in ticks(up, 6, least_step=1)}, "PSI", grid=True)
    plot.line(across, [math.log10(LEAST_PSI)] * 2, MUTED, DOTTED)
    name(plot, over_psi, len(psi), "No drift below this", MUTED)
    for line, (words, heights, drifted, colour, mark) in enumerate(psi):
        plot.line(times, heights, colour)
        plot.marks(times, heights, mark, colour, is_filled=False)
        plot.marks(times, [height if has else None for height, has in zip(heights, drifted, strict=True)], mark, colour)
        name(plot, over_psi, line, words, colour, mark)

    plot = Plot(root, _LEFT, plot.top + 240 + over_rates, width, 120, across, (-0.05, 1.05))
    plot.y_axis({0: "0%", 0.5: "50%", 1: "100%"}, "Share", grid=True)
    for line, ((words, shares, reference), (colour, mark)) in enumerate(zip(rates, _STYLES, strict=False)):
        plot.line(times, shares, colour)
        plot.marks(times, shares, mark, colour)
        plot.line(across, [reference] * 2, colour, DASHED)
        name(plot, over_rates, line, words, colour, mark)

    up = 0, max(period["n"] for period in periods) or 1
    plot = Plot(root, _LEFT, plot.top + 140, width, 56, across, up)
    plot.y_axis({n: f"{n / 1000:g}k" if n >= 1000 else f"{n:g}" for n in ticks(up, 2, least_step=1)}, "Rows")
    for time, period in zip(times, periods, strict=True):
        plot.box((time - 0.35, time + 0.35), (0, period["n"]), RULE)
    dates: dict[float, str] = {}
    for time, start in zip(times, starts, strict=True):
        if not dates or plot.x(time) - plot.x(max(dates)) > 96:
            dates[time] = start.strftime("%d %b %H:%M" if step == "hour" else "%Y-%m-%d")
    plot.x_axis(dates)
    return markup(root)


def _psi_lines(drift: Drift, periods: Sequence[DriftPeriod]) -> list[tuple[str, _Values, list[bool], str, str]]:
    """Return each line's name, its logarithms, where it has drifted, and its colour and mark."""

    def log(psi: float | None) -> float | None:
        return None if psi is None else math.log10(max(psi, _LEAST_DRAWN))

    lines = [
        (name, [log(one["psi"][name]) for one in periods], [name in one["drifted_features"] for one in periods], *style)
        for name, style in zip(periods[0]["psi"], _STYLES, strict=False)
    ]
    if drift["output"]:
        drifted = [period["output_drifted"] for period in periods]
        lines.append(("The output", [log(period["output_psi"]) for period in periods], drifted, INK, "cross"))
    return lines


def _rates(drift: Drift, periods: Sequence[DriftPeriod]) -> list[tuple[str, _Values, float | None]]:
    """Return each line's name, its shares, and the share among the reference rows."""
    lines = []
    if agreement := drift["agreement"]:
        lines.append(("The tree agrees", [period["agreement"] for period in periods], agreement["reference"]))
    if decisions := drift["decisions"]:
        moved = max(decisions["bins"], key=lambda one: (one["share"] - one["reference"], -one["reference"]))
        watched = min(decisions["bins"], key=lambda one: one["reference"]) if len(decisions["bins"]) == 2 else moved
        shares = [period.get("decisions", {}).get(watched["name"]) for period in periods]
        lines.append((f"Class “{watched['name']}”", shares, watched["reference"]))
    return lines
