"""The published algorithms, each a strategy for the one grower."""
