"""Consensus scores, rater biases and their uncertainty from ordinal ratings."""

import lazy_loader

# Names load on first use, so that reading and auditing ratings does not wait for PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
