"""Change of scores over occasions."""
