"""Connections, the schema, and what is stored for every feature."""
