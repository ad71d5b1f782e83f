"""The queries of journal."""
