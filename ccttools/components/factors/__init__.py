"""The factor model: constructs, loadings and scores."""
