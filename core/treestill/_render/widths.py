"""Fits text into a width without opening a font: the reader's browser chooses the font, not we."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

FONT_FAMILY = "Helvetica, Arial, 'Liberation Sans', sans-serif"
# Wide enough for those three, and for DejaVu Sans, which is wider and all that a bare Linux machine has.
_EMS = {
    0.3: "'ijlI",
    0.33: " ,.·’",
    0.36: "/:;\\|f-",
    0.41: "t()[]!r²",
    0.56: '"*_`sz“”?cJL',
    0.6: "kvxy",
    0.87: "w#+<=>^~≤×≈M",
    1.02: "m%W@…",
}
_EM_OF = {character: em for em, characters in _EMS.items() for character in characters}


def terminal_width(text: str) -> int:
    return sum(0 if unicodedata.combining(character) else 1 + _is_wide(character) for character in text)


def text_width(text: str, size: float) -> float:
    """Estimate the width in pixels, erring on the wide side."""
    return size * sum(map(_ems, text))


def shortened(text: str, width: float, size: float) -> str:
    """Drop the middle of a text that is too wide: long names tend to differ at their ends."""
    if text_width(text, size) <= width:
        return text
    room = width - text_width("…", size)
    head = _fitting(text, room * 0.6, size)
    tail = _fitting(text[::-1], room - text_width(head, size), size)[::-1]
    return f"{head}…{tail}"


def wrapped(pieces: Sequence[str], width: float, size: float) -> list[str]:
    """Join pieces with spaces into lines, never breaking a piece."""
    lines: list[str] = []
    for piece in pieces:
        if lines and text_width(f"{lines[-1]} {piece}", size) <= width:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return lines


def _fitting(text: str, width: float, size: float) -> str:
    used = 0.0
    for index, character in enumerate(text):
        used += size * _ems(character)
        if used > width:
            return text[:index]
    return text


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


@lru_cache(maxsize=4096)
def _ems(character: str) -> float:
    if character in _EM_OF:
        return _EM_OF[character]
    if _is_wide(character):
        return 1.05
    if character.isupper() or character == "&":
        return 0.79 if character.isascii() else 0.85
    return 0.64 if character.isascii() else 0.7
