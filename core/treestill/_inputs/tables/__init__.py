"""Reads tables and single rows into the columns and types that a model needs."""
