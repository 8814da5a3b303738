"""Recovery, calibration, cross-validation and planning."""
