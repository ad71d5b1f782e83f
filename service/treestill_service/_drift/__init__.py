"""Drift over stored explanations."""
