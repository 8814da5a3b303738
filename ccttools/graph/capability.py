"""The traits of the built-in components."""

from enum import StrEnum


class Capability(StrEnum):
    """A member equals its string, which saved fits hold and which a user's `Component.traits` may return."""

    # Truths
    LOADINGS = "loadings"
    EXPLORATORY = "exploratory"
    FREE_SIGNS = "free signs"  # a construct's sign is sampled freely, and aligned afterwards
    LOCATION = "location"  # the truth sets the origin of the latent scale
    OCCASIONS = "occasions"  # the truth accepts several occasions
    CLASSES = "classes"
    CULTURES = "cultures"
    CHANGE_BY_NONE = "change by none"
    CHANGE_BY_STEPS = "change by steps"
    CHANGE_BY_TREND = "change by trend"
    CHANGE_BY_DRIFT = "change by drift"
    TIMED_CHANGE = "timed change"  # change depends on the visits' times, not only on their order

    # Thresholds
    FREE_THRESHOLDS = "free thresholds"
    UNPOOLED_ITEM_THRESHOLDS = "unpooled item thresholds"

    # Rater effects
    SHIFT = "shift"
    STRETCH = "stretch"  # raters scale the thresholds
    PRECISION = "precision"
    HALO = "halo"
    ASSUMED_HALO = "assumed halo"
    CONFUSION = "confusion"

    # Terms
    ANCHORED = "anchored"  # anchors set the scale, and the cohort's mean and SD are free
    ANCHORED_POSTERIOR = "anchored posterior"  # an earlier fit identifies the effects of items and raters

    # Responses
    LOGIT = "logit"
    PROBIT = "probit"
    UNORDERED_THRESHOLDS = "unordered thresholds"  # any order of the thresholds gives valid probabilities
    CONTINUOUS = "continuous"
    RECONCILED = "reconciled"
    COPIED = "copied"

    # Outcomes
    OUTCOME = "outcome"
