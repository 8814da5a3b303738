"""The base classes of components, and the PyMC graph that a model specification builds."""
