"""The fewest and smallest changes that get a row another answer."""
