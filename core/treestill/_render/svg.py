"""What the diagram and the charts share. Looks are attributes, not CSS, which a content security policy may bar."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

from treestill._render.spelling import visible
from treestill._render.widths import FONT_FAMILY, shortened

INK, MUTED, RULE, FAINT = "#1b2430", "#566170", "#aab3bf", "#f2f4f7"
BLUE, PALE_BLUE, ORANGE, PALE_ORANGE = "#1f5c99", "#e4eefa", "#b34700", "#fff3e8"
GREEN, PURPLE = "#1d7a55", "#7a3e9d"
# Each outline starts from the mark's centre.
MARKS = {
    "dot": "m-1.5,0a1.5,1.5 0 1 0 3,0a1.5,1.5 0 1 0 -3,0",
    "circle": "m-3,0a3,3 0 1 0 6,0a3,3 0 1 0 -6,0",
    "square": "m-2.7,-2.7h5.4v5.4h-5.4z",
    "up": "m0,-3.5l3.5,6h-7z",
    "down": "m0,3.5l3.5,-6h-7z",
    "diamond": "m0,-4l4,4l-4,4l-4,-4z",
    "cross": "m-2.3,-2.3l4.6,4.6m0,-4.6l-4.6,4.6",
}


def picture(width: float, height: float, title: str) -> Element:
    """Start an SVG document. The white ground keeps it legible in a dark notebook."""
    width, height = round(width), round(height)
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", viewBox=f"0 0 {width} {height}")
    root.attrib |= {"width": str(width), "height": str(height), "aria-label": visible(title)}
    root.attrib |= {"font-family": FONT_FAMILY, "fill": INK, "stroke-linejoin": "round"}
    add(root, "rect", width=width, height=height, fill="#fff")
    return root


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float | None) -> Element:
    """Append an element. An underscore in an attribute's name is a hyphen, and None leaves the attribute out."""
    element = SubElement(parent, tag)
    element.text = None if text is None else visible(text)
    for name, value in attributes.items():
        if value is not None:
            element.set(name.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    return element


def add_text(
    root: Element, text: str, x: float, y: float, anchor: str, width: float, size: int = 10, colour: str = MUTED
) -> Element:
    """Append a text that is cut to `width`, and shown whole under the pointer."""
    short = shortened(visible(text), width, size)
    element = add(root, "text", short, x=float(x), y=float(y), text_anchor=anchor, font_size=size, fill=colour)
    if short != visible(text):
        add(element, "title", text)
    return element


def markup(root: Element) -> str:
    return tostring(root, encoding="unicode")


def side_by_side(pictures: Iterable[str]) -> str:
    """Set pictures in a row that wraps, on a page with the report's styles."""
    return f'<div class="charts">{"".join(pictures)}</div>'
