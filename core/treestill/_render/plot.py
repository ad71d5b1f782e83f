"""A panel with two axes, and the lines, marks and boxes that are drawn in it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from treestill._render.svg import FAINT, INK, MARKS, RULE, add, add_text

SIZE, _TICK_SIZE = 12, 11
DOTTED, DASHED = "1 2", "4 3"
Span = tuple[float, float]


@dataclass(frozen=True)
class Plot:
    """A box of pixels in `root`. `across` gives the values at its left and right, and `up` at its bottom and top."""

    root: Element
    left: float
    top: float
    width: float
    height: float
    across: Span
    up: Span

    def x(self, value: float) -> float:
        return float(self.left + self.width * (value - self.across[0]) / (self.across[1] - self.across[0]))

    def y(self, value: float) -> float:
        return float(self.top + self.height * (self.up[1] - value) / (self.up[1] - self.up[0]))

    def x_axis(self, marked: Mapping[float, str] | Mapping[int, str], name: str = "", grid: bool = False) -> None:
        bottom = self.top + self.height
        for value, words in marked.items():
            add(self.root, "path", d=f"M{self.x(value):.1f},{bottom + 4}V{self.top if grid else bottom}", stroke=FAINT)
            add_text(self.root, words, self.x(value), bottom + 16, "middle", self.width, _TICK_SIZE)
        add(self.root, "path", d=f"M{self.left},{bottom}h{self.width}", stroke=RULE)
        if name:
            add_text(self.root, name, self.left + self.width / 2, bottom + 35, "middle", self.width, SIZE, INK)

    def y_axis(self, marked: Mapping[float, str], name: str, grid: bool = False) -> None:
        for value, words in marked.items():
            add(self.root, "path", d=f"M{self.left - 4},{self.y(value):.1f}h{4 + grid * self.width}", stroke=FAINT)
            add_text(self.root, words, self.left - 6, self.y(value) + 4, "end", self.left - 22, _TICK_SIZE)
        add(self.root, "path", d=f"M{self.left},{self.top}v{self.height}", stroke=RULE)
        middle = self.top + self.height / 2
        add_text(self.root, name, 12, middle, "middle", self.height, SIZE, INK).set(
            "transform", f"rotate(-90 12 {middle})"
        )

    def title(self, words: str) -> None:
        add_text(self.root, words, self.left + self.width / 2, self.top - 10, "middle", self.width, SIZE, INK)

    def label(self, x: float, y: float, words: str) -> None:
        add_text(self.root, words, self.x(x), self.y(y) - 9, "middle", self.width, SIZE, INK)

    def line(self, xs: Iterable[float], ys: Iterable[float | None], colour: str, dashes: str | None = None) -> None:
        """A height of None breaks the line."""
        path, pen = "", "M"
        for x, y in zip(xs, ys, strict=True):
            path, pen = (path, "M") if y is None else (f"{path}{pen}{self.x(x):.1f},{self.y(y):.1f}", "L")
        add(self.root, "path", d=path, fill="none", stroke=colour, stroke_dasharray=dashes)

    def marks(
        self,
        xs: Iterable[float],
        ys: Iterable[float | None],
        mark: str,
        colour: str,
        is_filled: bool = True,
        opacity: float | None = None,
    ) -> None:
        group = add(self.root, "g", fill=colour if is_filled else "#fff", stroke=colour, opacity=opacity)
        for x, y in zip(xs, ys, strict=True):
            if y is not None:
                add(group, "path", d=f"M{self.x(x):.1f},{self.y(y):.1f}{MARKS[mark]}")

    def box(self, across: Span, up: Span, fill: str, edge: str | None = None) -> None:
        (left, right), (top, bottom) = sorted(map(self.x, across)), sorted(map(self.y, up))
        add(self.root, "rect", x=left, y=top, width=right - left, height=bottom - top, fill=fill, stroke=edge)


def legend(
    root: Element, x: float, y: float, words: str, colour: str, mark: str = "", dashes: str | None = None
) -> None:
    """Name a mark, or else a line. It takes at most 200 pixels."""
    outline = MARKS[mark] if mark else "m-6,0h12"
    add(root, "path", d=f"M{x + 6},{y - 4}{outline}", fill=colour, stroke=colour, stroke_dasharray=dashes)
    add_text(root, words, x + 16, y, "start", 184, _TICK_SIZE, INK)


def padded(values: Iterable[float], share: float) -> Span:
    low, high = min(values := list(values)), max(values)
    room = max((high - low) * share, abs(low) * 1e-12) if high > low else abs(low) * 0.1 or 1
    return low - room, high + room


def ticks(span: Span, most: int, least_step: float = 1e-300) -> dict[float, str]:
    """Return round values, about `most` of them. Each is printed in full, as a common factor is easily missed."""
    rough = max((span[1] - span[0]) / (most + 1), least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((factor * power for factor in (1, 2, 5) if factor * power >= rough), 10 * power)
    values = [step * index for index in range(math.ceil(span[0] / step - 1e-9), math.floor(span[1] / step + 1e-9) + 1)]
    if len(values) < 2 and rough > least_step:  # One tick gives no scale.
        return ticks(span, most + 1, least_step)
    return {value: f"{value:z,.10g}" if abs(value) < 1e9 else f"{value:.6g}" for value in values}
