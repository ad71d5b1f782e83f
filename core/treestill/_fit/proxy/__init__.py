"""The proxy: a close, unreadable copy of the black box, whose Shapley values are exact and cheap."""
