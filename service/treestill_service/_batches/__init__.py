"""Explaining a file, as a job."""
