"""Judges: raters whose ratings predict the truth that the reference raters define."""
