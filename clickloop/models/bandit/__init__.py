"""Thompson sampling over the counts of one slot."""
