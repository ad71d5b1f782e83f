"""The signed journal of every record."""
