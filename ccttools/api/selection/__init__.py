"""Selects the default model from the ratings."""
