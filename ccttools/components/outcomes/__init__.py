"""Observed variables of subjects or visits that are regressed on the scores."""
