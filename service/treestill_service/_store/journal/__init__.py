"""The journal: an entry for each record, sealed into a signed Merkle tree."""
