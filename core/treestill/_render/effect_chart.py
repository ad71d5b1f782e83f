"""A leaf's effect curves on one scale. Each is a small picture of its own, so that they wrap to any width."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from treestill._base.arrays import Floats
from treestill._render.effects import Curve
from treestill._render.spelling import rounded, signed, visible
from treestill._render.svg import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    MARKS,
    MUTED,
    ORANGE,
    PURPLE,
    RULE,
    add,
    add_text,
    markup,
    picture,
    side_by_side,
)
from treestill._render.widths import text_width

# A colour, dashes and a mark.
_STYLES = [(BLUE, None, "circle"), (ORANGE, "5 3", "square"), (GREEN, "1.5 2.5", "up"), (PURPLE, "7 2 1.5 2", "down")]
MOST_SERIES = len(_STYLES)
_WIDTH, _LEFT, _TOP, _PLOT_HEIGHT, _INSET, _MISSING_WIDTH = 158, 44, 20, 72, 6, 16
_NAMES_WIDTH, _LEVEL_HEIGHT, _MOST_LEVEL_ROWS, _LONE_ENDS = 150, 14, 20, 4
_SMALL = 10


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    is_own: bool

    def place(self, effect: ArrayLike, start: float, end: float) -> Any:
        return np.interp(np.asarray(effect), (self.low, self.high), (start, end))

    def ticks(self, start: float, end: float, apart: float) -> list[tuple[float, str]]:
        """Name 0, and each end that has room beside it."""
        zero = float(self.place(0, start, end))
        ends = ((start, self.low), (end, self.high))
        return [(zero, "0"), *((at, _brief(effect)) for at, effect in ends if abs(at - zero) > apart)]


def effect_chart(curves: Sequence[Curve], series: dict[int, str], extent: tuple[float, float], title: str) -> str:
    """Draw a panel per curve and a line per score in `series`, which names them. `extent` is the shared scale.

    Each panel's feature ends the `title`. A curve that does not fit the scale gets its own, and says so.
    """
    scores, panels = list(series), []
    for curve in sorted(curves, key=lambda curve: curve.levels is not None):
        low, high = curve.extent(scores)
        is_own = low < extent[0] or high > extent[1]
        low, high = (low, high) if is_own else extent if extent[0] < extent[1] else (-1.0, 1.0)
        draw = _numbers if curve.levels is None else _levels
        panels.append(markup(draw(curve, scores, _Scale(low, high, is_own), f"{title} {curve.feature}.")))
    key = side_by_side(map(_key, series.values(), range(MOST_SERIES))) if len(series) > 1 else ""
    return key + side_by_side(panels)


def _panel(width: int, height: int, left: int, feature: str, scale: _Scale, title: str) -> Element:
    root = picture(width, _TOP + height + 20, title)
    add(root, "rect", x=left, y=_TOP, width=width - left - 2, height=height, fill=FAINT)
    add_text(root, feature, 2, _TOP - 6, "start", width - 4 - 58 * scale.is_own, 11, INK)
    if scale.is_own:
        add_text(root, "own scale", width - 2, _TOP - 6, "end", 56, colour=ORANGE)
        add(root, "rect", x=left, y=_TOP, width=width - left - 2, height=height, fill="none", stroke=ORANGE)
    return root


def _numbers(curve: Curve, scores: list[int], scale: _Scale, title: str) -> Element:
    root, bottom = _panel(_WIDTH, _PLOT_HEIGHT, _LEFT, curve.feature, scale, title), _TOP + _PLOT_HEIGHT
    right, span = _WIDTH - 2, (bottom - _INSET, _TOP + _INSET)
    add(root, "path", d=f"M{_LEFT},{scale.place(0, *span):.1f}H{right}", stroke=RULE)
    for y, words in scale.ticks(*span, apart=_SMALL + 1):
        add(root, "text", words, x=_LEFT - 3, y=y + 3.5, text_anchor="end", font_size=_SMALL, fill=MUTED)
    if curve.missing is not None:
        right -= _MISSING_WIDTH
        add(root, "path", d=f"M{right},{_TOP}V{bottom}", stroke="#fff", stroke_width=2)
        add_text(root, "?", right + _MISSING_WIDTH / 2, bottom + 12, "middle", _MISSING_WIDTH)
        for style, score in enumerate(scores):
            _mark(root, style, right + _MISSING_WIDTH / 2, scale.place(curve.missing[score], *span))
    if not len(curve.x):
        return root
    first, last = curve.x[0], curve.x[-1]
    x = np.interp(curve.x, (first, last), (_LEFT + _INSET, right - _INSET))
    for style, score in enumerate(scores):
        y = scale.place(curve.effects[:, score], *span)
        _line(root, style, x, y)
        if len(x) == 1:
            _mark(root, style, x[0], y[0])
    digits = next((count for count in range(3, 9) if rounded(first, count) != rounded(last, count)), 3)
    ends = "… " * curve.is_cut[0] + rounded(first, digits), rounded(last, digits) + " …" * curve.is_cut[1]
    start = max(min(_LEFT, right - sum(text_width(end, _SMALL) for end in ends) - 8), 2)
    add_text(root, ends[0], start, bottom + 12, "start", (right - 6) / 2)
    add_text(root, ends[1], right - 1, bottom + 12, "end", (right - 6) / 2)
    return root


def _levels(curve: Curve, scores: list[int], scale: _Scale, title: str) -> Element:
    """Turn the scale on its side, so that every level has a line for its name."""
    rows = _level_rows(curve, scores)
    if curve.missing is not None:
        rows.append((["(missing)"], curve.missing[None, scores]))
    height, width = max(len(rows) * _LEVEL_HEIGHT + 2, _PLOT_HEIGHT), 2 * _WIDTH
    left = round(min(max((text_width(_listed(names), _SMALL) for names, _ in rows), default=0), _NAMES_WIDTH) + 9)
    root, span = _panel(width, height, left, curve.feature, scale, title), (left + _INSET, width - 2 - _INSET)
    add(root, "path", d=f"M{scale.place(0, *span):.1f},{_TOP}v{height}", stroke=RULE)
    for index, (x, words) in enumerate(scale.ticks(*span, apart=50)):
        anchor = "middle" if not index else "start" if x == span[0] else "end"
        add_text(root, words, x, _TOP + height + 12, anchor, 60)
    for index, (names, effects) in enumerate(rows):
        y = _TOP + (index + 0.5) * height / len(rows)
        label = add_text(root, _listed(names), left - 5, y + 3.5, "end", _NAMES_WIDTH)
        if len(names) > 1 and not len(label):
            add(label, "title", ", ".join(names))
        add(root, "path", d=f"M{left},{y:.1f}H{width - 2}", stroke="#fff")
        for (_, style), x in np.ndenumerate(scale.place(effects, *span)):
            _mark(root, style, x, y)
    return root


def _level_rows(curve: Curve, scores: list[int]) -> list[tuple[list[str], Floats]]:
    """Return each line's names and its (marks, scores) effects, from the highest down.

    Of too many levels, those with one effect share a line. If that is not enough, so do neighbours in the middle.
    """
    levels, effects = curve.levels or [], curve.effects[:, scores]
    alike: dict[object, list[int]] = {}
    for index in np.argsort(-effects[:, 0], kind="stable").tolist():
        alike.setdefault(effects[index].tobytes() if len(levels) > _MOST_LEVEL_ROWS else index, []).append(index)
    rows = list(alike.values())
    if len(rows) > _MOST_LEVEL_ROWS:
        middle = np.array_split(np.concatenate(rows[_LONE_ENDS:-_LONE_ENDS]), _MOST_LEVEL_ROWS - 2 * _LONE_ENDS)
        rows[_LONE_ENDS:-_LONE_ENDS] = [part.tolist() for part in middle]
    return [([levels[index] for index in row], np.unique(effects[row], axis=0)) for row in rows]


def _listed(names: list[str]) -> str:
    """Name as many as fit, and count the rest."""
    for count in range(min(len(names), 12), 1, -1):
        words = ", ".join(map(visible, names[:count])) + (f" +{len(names) - count}" if names[count:] else "")
        if text_width(words, _SMALL) <= _NAMES_WIDTH:
            return words
    return visible(names[0]) + (f" +{len(names) - 1}" if names[1:] else "")


def _key(name: str, style: int) -> str:
    width = min(text_width(visible(name), 11), 2 * _WIDTH - 50)
    root = picture(width + 52, 18, name)
    _line(root, style, [2, 36], [9, 9])
    _mark(root, style, 19, 9)
    add_text(root, name, 41, 13, "start", width, 11, INK)
    return markup(root)


def _brief(effect: float) -> str:
    """Return the most exact spelling that fits beside the axis."""
    powers = (np.format_float_scientific(effect, digits, trim="-", sign=True, exp_digits=1) for digits in (1, 0))
    spellings = [signed(effect, 3), signed(effect, 2), *(words.replace("e+", "e") for words in powers)]
    return next((words for words in spellings if text_width(words, _SMALL) <= _LEFT - 3), spellings[-1])


def _line(root: Element, style: int, x: Sequence[float] | Floats, y: Sequence[float] | Floats) -> None:
    colour, dashes, _ = _STYLES[style]
    points = " ".join(f"{across:.1f},{up:.1f}" for across, up in zip(x, y, strict=True))
    add(root, "path", d=f"M{points}", fill="none", stroke=colour, stroke_width=1.6, stroke_dasharray=dashes)


def _mark(root: Element, style: int, x: float, y: float) -> None:
    colour, _, mark = _STYLES[style]
    add(root, "path", d=f"M{x:.1f},{y:.1f}{MARKS[mark]}", fill=colour)
