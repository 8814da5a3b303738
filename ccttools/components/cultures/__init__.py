"""Mixtures of rater cultures, which any built-in truth can have."""
