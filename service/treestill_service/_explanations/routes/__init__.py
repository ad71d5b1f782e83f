"""The routes of explanations."""
