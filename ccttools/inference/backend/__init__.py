"""Compiles a graph's log density and gradient, and caches the code."""
