"""The work behind evaluations, diffs, gates, promotion and erasure."""
