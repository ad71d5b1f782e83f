"""What anyone can do to a bundle without the server's key."""

from treestill._evidence import sha256_of


def with_parts(bundle, **parts):
    """Return a bundle with these members replaced, and their hashes brought up to date."""
    hashes = {name: sha256_of(part) for name, part in parts.items() if name in bundle["sha256"]}
    return bundle | parts | {"sha256": bundle["sha256"] | hashes}
