"""Connects a model to a table, and asks it about rows."""
