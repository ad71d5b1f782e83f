"""Runs heavy work in children: a job of any kind, or an analysis that a request waits for."""
