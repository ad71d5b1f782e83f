"""The HTTP API: what all routes share, and in `routes` one file for each group of them."""
