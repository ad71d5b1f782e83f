"""The published algorithms, each a strategy of the one grower."""
