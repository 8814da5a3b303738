"""Components of the response slot."""
