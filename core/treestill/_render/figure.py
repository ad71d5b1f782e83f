"""Runs matplotlib safely, and turns its output into SVG that can sit in a page beside other charts."""

import hashlib
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from treestill._render.spelling import visible
from treestill._render.svg import FAINT, INK, MUTED, RULE, add, markup, picture
from treestill._render.widths import shortened

SIZE = 12
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "treestill",
    "text.parse_math": False,
    "text.color": INK,
    "font.size": SIZE,
    "axes.titlesize": SIZE,
    "axes.edgecolor": RULE,
    "axes.labelcolor": INK,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": FAINT,
    "grid.linewidth": 1,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 11,
    "ytick.labelsize": 11,
    "legend.frameon": False,
}
_REFERENCE = re.compile(r"^(url\()?#")
# Matplotlib's settings and fonts are global, and it is not safe for threads.
_one_at_a_time = threading.Lock()


class Chart:
    """A figure measured in pixels from its bottom left corner."""

    def __init__(self, width: float, height: float, title: str) -> None:
        self.width, self.height, self._title = width, height, title
        self.figure = Figure(figsize=(width / 72, height / 72), dpi=72, frameon=False)
        self._texts: dict[str, tuple[str, str]] = {}

    def axes(self, left: float, bottom: float, width: float, height: float, **options: Any) -> Axes:
        place = left / self.width, bottom / self.height, width / self.width, height / self.height
        return self.figure.add_axes(place, **options)

    def label(self, text: object, width: float, size: float = SIZE) -> str:
        """Return a stand-in for a user's text, which is put back in the SVG, cut to `width`.

        Matplotlib so never reads the text as markup, nor warns of glyphs that its own font lacks.
        """
        key, whole = f"@{len(self._texts)}", visible(text)
        self._texts[key] = shortened(whole, width, size), whole
        return key

    def svg(self) -> str:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        prefix = "c" + hashlib.sha256(buffer.getvalue() + repr((self._title, self._texts)).encode()).hexdigest()[:8]
        root = picture(self.width, self.height, self._title)
        self._copy(fromstring(buffer.getvalue()), root, prefix)
        return markup(root)

    def _copy(self, source: Element, target: Element, prefix: str) -> None:
        """Copy the children, with CSS turned into attributes and with ids that no other chart has."""
        for child in source:
            tag = child.tag.rpartition("}")[2]
            if tag == "style":
                continue
            if tag == "g" and set(child.attrib) <= {"id"}:
                self._copy(child, target, prefix)
                continue
            copy = add(target, tag)
            attributes = {name.rpartition("}")[2]: value for name, value in child.attrib.items()}
            for declaration in filter(None, attributes.pop("style", "").split(";")):
                name, _, value = declaration.partition(":")
                attributes[name.strip()] = value.strip()
            attributes.pop("font-family", None)
            if "id" in attributes:
                attributes["id"] = prefix + attributes["id"]
            for name in attributes.keys() & {"href", "clip-path"}:
                attributes[name] = _REFERENCE.sub(rf"\g<0>{prefix}", attributes[name])
            copy.attrib |= attributes
            if tag == "text" and child.text:
                copy.text, whole = self._texts.get(child.text, (child.text, child.text))
                if copy.text != whole:
                    add(copy, "title", whole)
            self._copy(child, copy, prefix)


@contextmanager
def new_chart(width: float, height: float, title: str) -> Iterator[Chart]:
    """Draw, and call `svg`, inside this block. The caller's own matplotlib settings neither apply nor change."""
    with _one_at_a_time, matplotlib.style.context(["default", _STYLE]):
        yield Chart(width, height, title)


def tick_words(value: float, _position: float) -> str:
    """Print a tick in full, as a common offset or factor is easily overlooked."""
    return f"{value:z,.10g}" if abs(value) < 1e9 else f"{value:.6g}"
