"""A version in other forms."""
