"""The journal's tree, against Certificate Transparency's published vectors and the RFC's own definitions."""

import hashlib

import pytest
import rfc8785

from tests.evidence import rfc9162
from treestill._evidence import merkle
from treestill._evidence.digests import canonical

# The test leaves of the Certificate Transparency project, and the root of each beginning of them.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]
WRONG = hashlib.sha256(b"wrong").digest()


def spoilt(path):
    yield [*path, WRONG]
    yield from ([*path[:index], WRONG, *path[index + 1 :]] for index in range(len(path)))


def test_the_published_roots():
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in LEAVES]
    assert [merkle.root_of(leaves[:size]).hex() for size in range(9)] == ROOTS


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 13, 33])
def test_proofs_are_the_rfcs_and_no_other_is_accepted(size):
    data = [b"%d" % number for number in range(size)]
    leaves, root = list(map(merkle.leaf_hash, data)), rfc9162.tree_hash(data)
    for index in range(size):
        path = [merkle.root_of(leaves[start:end]) for start, end in merkle.inclusion_spans(index, size)]
        assert path == rfc9162.path(index, data)
        assert merkle.includes(root, size, index, leaves[index], path)
        assert not merkle.includes(root, size, index + 1, leaves[index], path)
        assert not any(merkle.includes(root, size, index, leaves[index], bad) for bad in spoilt(path))

        old = index + 1
        old_root = rfc9162.tree_hash(data[:old])
        proof = [merkle.root_of(leaves[start:end]) for start, end in merkle.consistency_spans(old, size)]
        assert proof == rfc9162.subproof(old, data)
        assert merkle.extends(root, size, old_root, old, proof)
        assert not merkle.extends(root, size, WRONG, old, proof)
        assert not any(merkle.extends(root, size, old_root, old, bad) for bad in spoilt(proof))


def test_the_quick_canonical_form_is_rfc_8785s():
    text = "".join(map(chr, [*range(300), 0x2028, 0xFFFF, 0x1F600]))
    for record in ({"b": text, "a": None, "Z": True, "a_": -(2**53) + 1}, {"\uffff": 1, "\U0001f600": 2}, {"a": 1e16}):
        assert canonical(record) == rfc8785.dumps(record)
    assert canonical({"a": 2**53 + 1}) == rfc8785.dumps({"a": float(2**53 + 1)})
