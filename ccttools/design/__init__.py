"""Levels, indices and covariate matrices, derived from ratings."""
