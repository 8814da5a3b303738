"""Builds the `Anchors` of a model from an earlier fit or from a table of fixed values."""
