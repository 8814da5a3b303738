"""Initial points and tuned coordinates for the samplers."""
