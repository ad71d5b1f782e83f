"""The routes of versions."""
