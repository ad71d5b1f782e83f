"""The queries of explanations."""
