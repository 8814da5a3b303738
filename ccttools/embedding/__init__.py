"""Models as parts of a user's PyMC model, and the sampling of such models."""
