"""Reads SVG back."""

from xml.etree.ElementTree import fromstring

_DRAWING = {"svg", "g", "defs", "clipPath", "use", "path", "rect", "polyline", "text", "title"}


def texts_of(element):
    return [text.text for text in element.iterfind(".//{*}text")]


def assert_inert(svg):
    """The picture is well-formed, only draws, needs no CSS, and refers only to its own parts."""
    elements = list(fromstring(svg).iter())
    ids = {f"#{element.get('id')}" for element in elements}
    for element in elements:
        assert element.tag.partition("}")[2] in _DRAWING
        assert not any(name == "style" or name.startswith("on") for name in element.attrib)
        for name in element.attrib.keys() & {"href", "clip-path"}:
            assert element.get(name).removeprefix("url(").removesuffix(")") in ids
