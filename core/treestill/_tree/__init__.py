"""The frozen tree: its format, prediction and explanation. Nothing here knows how a tree was grown."""
