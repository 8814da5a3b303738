"""Components of the truth slot that have no constructs."""
