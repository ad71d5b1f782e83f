"""Sparse leaves: a few one-feature terms, chosen from many candidates."""
