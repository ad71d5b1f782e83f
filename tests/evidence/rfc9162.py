"""RFC 9162's recursive definitions, sections 2.1.1, 2.1.3.1 and 2.1.4.1. It shares no code with the product."""

from hashlib import sha256


def _split(data):
    k = 1
    while 2 * k < len(data):
        k *= 2
    return k, data[:k], data[k:]


def tree_hash(data):
    if len(data) == 1:
        return sha256(b"\x00" + data[0]).digest()
    _, left, right = _split(data)
    return sha256(b"\x01" + tree_hash(left) + tree_hash(right)).digest()


def path(m, data):
    if len(data) == 1:
        return []
    k, left, right = _split(data)
    return [*path(m, left), tree_hash(right)] if m < k else [*path(m - k, right), tree_hash(left)]


def subproof(m, data, is_whole=True):
    if m == len(data):
        return [] if is_whole else [tree_hash(data)]
    k, left, right = _split(data)
    if m <= k:
        return [*subproof(m, left, is_whole), tree_hash(right)]
    return [*subproof(m - k, right, False), tree_hash(left)]
