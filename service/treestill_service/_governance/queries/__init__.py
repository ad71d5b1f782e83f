"""The queries of governance."""
