"""`auto`: synthetic rows, sparse leaves, a refined search, and a size chosen on validation rows."""
