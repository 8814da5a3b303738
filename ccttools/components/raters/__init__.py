"""Components of the raters slot."""
