"""The queries of versions."""
