"""How a record becomes a hash. Journals hold these for good, so none of it may ever change."""

import hashlib
import json
import pickle
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import orjson
import rfc8785

from treestill._evidence.merkle import leaf_hash

_LARGEST_EXACT_INTEGER = 2**53 - 1
_PLAIN = {str, int, bool, type(None)}
# A bundle's largest members, which hold no one's decision and are the same in all the bundles of a pack.
_SHARED = ("tree", "fidelity", "columns", "reason_table")
_LIKE_RFC_8785 = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER


def canonical(value: Any) -> bytes:
    """Return RFC 8785 canonical JSON. Raises `ValueError` for what JSON cannot hold."""
    if type(value) is dict and _PLAIN.issuperset(map(type, value.values())):
        try:
            if "".join(value).isascii():
                return orjson.dumps(value, option=_LIKE_RFC_8785)  # The same bytes, many times sooner.
        except TypeError:  # An integer past 2^53, or a name or text that is odd.
            pass
    return _respelt(json.dumps(value), _as_in_rfc8785)


def sha256_of(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def member_sha256(name: str, member: Any) -> str:
    """Return `sha256_of` a bundle's member."""
    return hashlib.sha256(_member_bytes(name, member, _as_in_rfc8785)).hexdigest()


def exact_sha256_of(bundle: Mapping[str, Any]) -> str:
    """Hash each integer past 2^53 as the text of its digits, which canonical JSON would round."""
    names = sorted(bundle, key=lambda name: name.encode("utf-16-be"))
    members = (canonical(name) + b":" + _member_bytes(name, bundle[name], _long_as_text) for name in names)
    return hashlib.sha256(b"{" + b",".join(members) + b"}").hexdigest()


def salted(salt: str, content: bytes) -> str:
    """Without the salt, nobody can test a guess at the content. Its fixed length keeps the two apart."""
    if len(prefix := bytes.fromhex(salt)) != 16:
        raise ValueError("a salt has 16 bytes")
    return hashlib.sha256(prefix + content).hexdigest()


def leaf_of(entry: Mapping[str, Any]) -> bytes:
    return leaf_hash(canonical(entry))


def _respelt(text: str, parse_int: Callable[[str], Any]) -> bytes:
    return rfc8785.dumps(json.loads(text, parse_int=parse_int))


@lru_cache(16)
def _respelt_once(pickled: bytes, parse_int: Callable[[str], Any]) -> bytes:
    """Our own pickle is an exact key, and far quicker to make than JSON."""
    return _respelt(json.dumps(pickle.loads(pickled)), parse_int)


def _member_bytes(name: str, member: Any, parse_int: Callable[[str], Any]) -> bytes:
    if name in _SHARED:
        return _respelt_once(pickle.dumps(member), parse_int)
    return _respelt(json.dumps(member), parse_int)


def _as_in_rfc8785(digits: str) -> int | float:
    """There, every number is a double, so an integer past 2^53 is read as one."""
    return float(digits) if abs(float(digits)) > _LARGEST_EXACT_INTEGER else int(digits)


def _long_as_text(digits: str) -> int | str:
    return digits if abs(float(digits)) > _LARGEST_EXACT_INTEGER else int(digits)
