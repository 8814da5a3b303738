"""Draws ratings from a model specification."""
