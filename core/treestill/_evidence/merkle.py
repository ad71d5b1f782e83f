"""The Merkle tree of RFC 9162, section 2.1. A span is the leaves from `start` up to, and without, `end`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

Span = tuple[int, int]


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


@dataclass
class Frontier:
    """All that appending needs: the hashes of the tree's `full_spans`."""

    size: int = 0
    peaks: list[bytes] = field(default_factory=list)

    def append(self, leaf: bytes) -> list[tuple[Span, bytes]]:
        """Add a leaf's hash, and return the inner nodes that it completes."""
        self.size += 1
        completed, width = [], 2
        while self.size % width == 0:
            leaf = _parent(self.peaks.pop(), leaf)
            completed.append(((self.size - width, self.size), leaf))
            width *= 2
        self.peaks.append(leaf)
        return completed

    @property
    def root(self) -> bytes:
        return joined(self.peaks)


def joined(peaks: Sequence[bytes]) -> bytes:
    """Return a span's hash from those of its `full_spans`."""
    return reduce(lambda right, left: _parent(left, right), reversed(peaks)) if peaks else hashlib.sha256().digest()


def root_of(leaves: Sequence[bytes]) -> bytes:
    frontier = Frontier()
    for leaf in leaves:
        frontier.append(leaf)
    return frontier.root


def full_spans(start: int, end: int) -> list[Span]:
    """Cut a subtree into complete ones, whose hashes never change. The widest is first."""
    spans = []
    while start < end:
        width = 1 << ((end - start).bit_length() - 1)
        spans.append((start, start + width))
        start += width
    return spans


def inclusion_spans(index: int, size: int) -> list[Span]:
    """Return the spans whose hashes prove a leaf, nearest first."""
    return _descend(index, size, stop_at_edge=False)[1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """Return the spans whose hashes prove that a tree grew from an older one, which is not empty."""
    last, siblings = _descend(old_size - 1, size, stop_at_edge=True)
    return siblings if last[0] == 0 else [last, *siblings]


def includes(root: bytes, size: int, index: int, leaf: bytes, path: Sequence[bytes]) -> bool:
    if not 0 <= index < size or len(path) != len(spans := inclusion_spans(index, size)):
        return False
    for (start, _), sibling in zip(spans, path, strict=True):
        leaf = _parent(leaf, sibling) if start > index else _parent(sibling, leaf)
    return leaf == root


def extends(root: bytes, size: int, old_root: bytes, old_size: int, path: Sequence[bytes]) -> bool:
    if not 0 < old_size <= size or len(path) != len(consistency_spans(old_size, size)):
        return False
    last, siblings = _descend(old_size - 1, size, stop_at_edge=True)
    old, *rest = [old_root, *path] if last[0] == 0 else path
    new = old
    for (start, _), sibling in zip(siblings, rest, strict=True):
        if start >= old_size:
            new = _parent(new, sibling)
        else:
            old, new = _parent(sibling, old), _parent(sibling, new)
    return (old, new) == (old_root, root)


def _descend(index: int, size: int, *, stop_at_edge: bool) -> tuple[Span, list[Span]]:
    """Go down to a leaf, or to the first subtree that ends with it. Returns that, and its siblings on the way up."""
    start, end, siblings = 0, size, []
    while end - start > 1 and not (stop_at_edge and end == index + 1):
        middle = start + (1 << ((end - start - 1).bit_length() - 1))
        if index < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return (start, end), siblings[::-1]
