"""One scorecard plus corrections: a term belongs to any node, and holds for every leaf below it."""
