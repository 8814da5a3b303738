"""DataFrames computed from a posterior."""
