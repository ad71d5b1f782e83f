"""What auditors and pipelines ask of a stored version: explanations, their replay, and gates."""
