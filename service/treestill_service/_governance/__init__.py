"""Gates, approvals, promotion, holds and erasure."""
