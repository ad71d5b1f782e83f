"""Sending the journal's entries to the receivers that an operator lists."""
