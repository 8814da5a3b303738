"""Errors, validation of arguments, atomic writes and formatting."""
