"""Starts and stops the service's processes."""
