"""The built-in components, a subpackage per topic."""
