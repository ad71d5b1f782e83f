"""Whether new rows are like those that a version was made from. docs/drift.md gives the method."""
