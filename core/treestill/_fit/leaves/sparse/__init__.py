"""Leaves with a few terms, chosen from many."""
