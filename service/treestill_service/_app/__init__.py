"""Joins the API and the web view, neither of which knows the other."""
