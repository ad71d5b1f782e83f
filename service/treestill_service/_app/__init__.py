"""Joins the features into a server and a worker."""
