"""Formatting of probabilities for figures and reports."""


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage, bounded by "<1%" and ">99%" because the draws are finite."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"
