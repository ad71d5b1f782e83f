"""Drift over time."""

from collections.abc import Sequence
from datetime import datetime

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from treestill._drift.judging import LEAST_PSI
from treestill._drift.shapes import Drift, DriftPeriod
from treestill._render.figure import new_chart, tick_words
from treestill._render.svg import BLUE, INK, MUTED, ORANGE, RULE

_WIDTH, _NARROW_WIDTH, _LEFT, _LEGEND, _LEGEND_LINE = 900, 350, 56, 230, 19
_STYLES = ((BLUE, "o"), (ORANGE, "s"), ("#1d6b4a", "^"), ("#7a3e9d", "D"), ("#855c00", "v"))
_STEP_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "quarter": 91}
_LEAST_DRAWN = 0.001

_Values = Sequence[float | None]


def drift_chart(drift: Drift, periods: Sequence[DriftPeriod], step: str, *, narrow: bool = False) -> str:
    """Plot each period's PSI, rates and rows. A marker is filled where chance does not explain the PSI.

    A `narrow` chart has each legend above its panel, and not beside it.
    """
    times = [float(date2num(datetime.fromisoformat(period["start"]))) for period in periods]
    whole = _NARROW_WIDTH if narrow else _WIDTH
    days, width = _STEP_DAYS[step], whole - _LEFT - (24 if narrow else _LEGEND)
    psi_entries = min(len(periods[0]["psi"]), len(_STYLES)) + 2
    over_rates, over_psi = (2 * _LEGEND_LINE, psi_entries * _LEGEND_LINE) if narrow else (0, 0)
    corner = (0, 1) if narrow else (1.01, 1)
    with new_chart(whole, 490 + over_rates + over_psi, f"Drift, rates and rows, {step} by {step}.") as chart:
        rows = chart.axes(_LEFT, 44, width, 56, ylabel="Rows", xlim=(times[0] - days, times[-1] + days))
        rates = chart.axes(_LEFT, 120, width, 120, ylabel="Share", ylim=(-0.05, 1.05), sharex=rows)
        top = chart.axes(_LEFT, 260 + over_rates, width, 220, ylabel="PSI", yscale="log", sharex=rows)

        for name, (colour, marker) in zip(periods[0]["psi"], _STYLES, strict=False):
            values = [period["psi"][name] for period in periods]
            drifted = [name in period["drifted_features"] for period in periods]
            _psi_line(top, times, values, drifted, chart.label(name, _LEGEND - 60), colour, marker)
        if drift["output"]:
            outputs = [period["output_psi"] for period in periods]
            _psi_line(top, times, outputs, [period["output_drifted"] for period in periods], "The output", INK, "X")
        top.axhline(LEAST_PSI, color=MUTED, linewidth=0.8, linestyle=":", label="No drift below this")
        top.set_ylim(min(top.get_ylim()[0], LEAST_PSI / 12), max(top.get_ylim()[1], 1.2))
        top.yaxis.set_major_formatter(tick_words)
        top.yaxis.set_minor_locator(NullLocator())

        if agreement := drift["agreement"]:
            agreed = [period["agreement"] for period in periods]
            _rate_line(rates, times, agreed, agreement["reference"], "The tree agrees", BLUE, "o")
        if decisions := drift["decisions"]:
            moved = max(decisions["bins"], key=lambda one: (one["share"] - one["reference"], -one["reference"]))
            watched = min(decisions["bins"], key=lambda one: one["reference"]) if len(decisions["bins"]) == 2 else moved
            shares = [period.get("decisions", {}).get(watched["name"]) for period in periods]
            words = chart.label(f"Class “{watched['name']}”", _LEGEND - 60)
            _rate_line(rates, times, shares, watched["reference"], words, ORANGE, "s")
        rates.yaxis.set_major_formatter(PercentFormatter(1))

        rows.bar(times, [period["n"] for period in periods], days * 0.7, color=RULE)
        rows.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        rows.yaxis.set_major_formatter(lambda count, _: f"{count / 1000:g}k" if count >= 1000 else f"{count:g}")
        rows.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5 if narrow else 8))
        rows.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        for panel in (top, rates):
            panel.tick_params(labelbottom=False)
            panel.xaxis.get_offset_text().set_visible(False)
            panel.grid(axis="y")
            if panel.lines:
                panel.legend(loc="lower left" if narrow else "upper left", bbox_to_anchor=corner, borderaxespad=0)
        return chart.svg()


def _psi_line(
    axes: Axes, times: list[float], values: _Values, drifted: list[bool], label: str, colour: str, marker: str
) -> None:
    heights = [float("nan") if value is None else max(value, _LEAST_DRAWN) for value in values]
    axes.plot(times, heights, color=colour, marker=marker, markerfacecolor="#fff", linewidth=1.2, label=label)
    filled = [height if is_drifted else float("nan") for height, is_drifted in zip(heights, drifted, strict=True)]
    axes.plot(times, filled, color=colour, marker=marker, linestyle="")


def _rate_line(
    axes: Axes, times: list[float], values: _Values, reference: float | None, label: str, colour: str, marker: str
) -> None:
    heights = [float("nan") if value is None else value for value in values]
    axes.plot(times, heights, color=colour, marker=marker, markersize=4, linewidth=1.2, label=label)
    if reference is not None:
        axes.axhline(reference, color=colour, linewidth=0.8, linestyle="--")
