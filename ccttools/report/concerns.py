"""A non-technical explanation of each check's warning or failure, without statistics or recommendations."""

from ccttools.checks.result import CheckResult

CONCERNS = {
    "linkage": "The subjects fall into groups that share no rater, so comparisons across groups are less certain.",
    "coverage": "Some raters, items or constructs have too little data to say much about them.",
    "rater_competence": "Some raters are far out of step with the others.",
    "anchor_drift": "Some items or raters have changed since the earlier ratings, so comparisons are less certain.",
    "category_use": "Some ratings on the scale are given more or less often than the model expects.",
    "category_use_by_item": "On some items, the scale is used otherwise than the model expects.",
    "category_use_by_rater": "Some raters use the scale otherwise than the model expects.",
    "agreement": "Raters agree more or less often than the model expects.",
    "item_correlations": "Some items go together in a way that the scores do not capture.",
    "item_placement": "Some items seem to measure another quality than the one they are listed under.",
    "halo": "A rater's overall impression of a subject colours the items otherwise than the model assumes.",
    "item_bias": "Raters have their own reading of some items, which the model does not capture.",
    "cultures": "The raters may not share one view of what the right ratings are.",
    "item_difficulty": "How hard the items are to agree on varies otherwise than the model assumes.",
    "residuals_by_rater": "The model describes the ratings of some raters poorly.",
    "residuals_by_item": "The model describes the ratings on some items poorly.",
    "residuals_by_subject": "The model describes the ratings of some subjects poorly.",
    "residuals_by_occasion": "The model describes the ratings on some occasions poorly.",
    "rater_drift": "Some raters' standards move over time, which can pass for change in the subjects.",
    "item_drift": "Some items are used differently over time, which can pass for change in the subjects.",
    "residuals_by_covariate": "Some items work differently in different groups.",
    "infit_outfit": "Some raters or items are more erratic, or more predictable, than the model expects.",
    "surprising_ratings": "Some single ratings are so unexpected that they may be slips of the pen.",
    "prior_sensitivity": "Some estimates depend on the model's starting assumptions as well as on the ratings.",
}


def describe_concern(check: CheckResult) -> str:
    """Return the explanation of `check`. A user's statistic has only its own message."""
    facet = check.name.removeprefix("residuals_by_")
    if check.name not in CONCERNS and facet != check.name:
        return f"The model describes the ratings poorly at some levels of {facet}."
    return CONCERNS.get(check.name, check.message)
