"""Distillation jobs: how they are submitted, delivered to a worker, supervised and published."""
