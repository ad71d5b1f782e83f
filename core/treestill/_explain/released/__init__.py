"""The formats of earlier releases. Stored explanations replay by them, so nothing here may change."""
