"""The routes of governance."""
