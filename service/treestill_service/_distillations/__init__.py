"""The job that makes a version."""
