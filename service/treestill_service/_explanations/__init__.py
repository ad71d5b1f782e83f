"""Making, storing, finding and replaying explanations."""
