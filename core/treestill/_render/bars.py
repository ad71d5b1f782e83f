"""Shares as horizontal bars: importances, or the same things before and after. They are HTML, so they fit any width."""

from collections.abc import Mapping, Sequence

from treestill._render.templating import template_environment

MOST_BARS = 15


def bar_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> str:
    """Draw one or two series of shares, for a page with the report's styles. Of two, the first is hollow."""
    rows = list(zip(labels[:MOST_BARS], *series.values(), strict=False))
    longest = max((share for _, *shares in rows for share in shares), default=0) or 1
    return _templates.get_template("bars.html").render(title=title, names=list(series), rows=rows, longest=longest)


_templates = template_environment()
