"""The choice of the next forms to collect, from a fit and without a refit."""
