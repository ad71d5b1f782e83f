"""Models, their versions and aliases, and a version made ready to serve."""
