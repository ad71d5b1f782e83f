"""From labelled rows to a frozen tree: the grower, its strategies and the leaf models."""
