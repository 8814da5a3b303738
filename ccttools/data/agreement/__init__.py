"""Chance-corrected agreement and intraclass correlations of the raw ratings."""
