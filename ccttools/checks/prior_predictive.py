"""Prior predictive checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ccttools.checks import figures
from ccttools.checks.agreement import NO_SECOND_RATER, RaterPairs
from ccttools.checks.category_use import CategoryProportions
from ccttools.checks.grouping import Groups
from ccttools.checks.predictive import SKIP_REASONS
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import sample_prior_replicates
from ccttools.checks.result import CheckResult, Checks, select_worst_status
from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.specification import ModelSpecification
from ccttools.utils.errors import require_integer
from ccttools.utils.formatting import format_quoted

RATINGS_TIMES_DRAWS, MIN_DRAWS, MAX_DRAWS = 10_000_000, 200, 500
WARN_TAIL = 0.01
MAX_ENDPOINT_PROPORTION, MAX_EXTREME_DRAW_PROPORTION = 0.95, 0.5
SKIPPED_BY_TRAIT = {
    "continuous": ("category_use", "end_categories", "agreement"),
    "classes": ("end_categories", "subject_spread", "item_spread", "rater_spread"),
}


@dataclass(frozen=True)
class Feature:
    """A statistic of the ratings, with the phrases that its messages use."""

    name: str
    entries: Any
    statistic: Callable[[np.ndarray], Any]
    quantity: str
    priors: str


def check_priors(model: ModelSpecification, ratings: Ratings, seed: int | None = None) -> Checks:
    """Compare `ratings` with draws from the prior predictive distribution. `seed` defaults to 0."""
    design = model.build_design(ratings)
    draws = int(np.clip(RATINGS_TIMES_DRAWS // len(design), MIN_DRAWS, MAX_DRAWS))
    planned = list(_build_features(ratings, design))
    for trait in model.traits & SKIPPED_BY_TRAIT.keys():
        skipped = {name: CheckResult(name, "skipped", SKIP_REASONS[trait]) for name in SKIPPED_BY_TRAIT[trait]}
        planned = [skipped.get(entry.name, entry) for entry in planned]
    features = [feature for feature in planned if isinstance(feature, Feature)]
    seed = 0 if seed is None else require_integer("seed", seed, 0)
    assert design.category is not None
    rows = [
        [np.atleast_1d(feature.statistic(category)) for feature in features]
        for category in chain([design.category], sample_prior_replicates(model, design, draws, seed))
    ]
    results = {}
    for feature, column in zip(features, zip(*rows, strict=True), strict=True):
        results[feature.name] = _evaluate_feature(
            feature, ReplicateComparison(np.array(column[:1]), np.array(column[1:]))
        )
    return Checks(results[entry.name] if isinstance(entry, Feature) else entry for entry in planned)


def _build_features(ratings: Ratings, design: Design) -> Iterator[Feature | CheckResult]:
    proportions, max_category = (
        CategoryProportions(ratings, design.compute_index()),
        design.n_categories[design.compute_index("item")] - 1,
    )
    yield Feature(
        "category_use",
        proportions.category,
        proportions,
        "share of ratings in a category",
        "the thresholds and the intercepts",
    )
    if (max_category > 1).any():
        yield Feature(
            "end_categories",
            ["lowest or highest"],
            lambda category: ((category == 0) | (category == max_category))[max_category > 1].mean(),
            "share of ratings at the ends of the scale",
            "the loadings, the intercepts and the SDs",
        )
    else:
        yield CheckResult("end_categories", "skipped", "Every scale has two categories.")
    priors_by_role = {"subject": "the loadings and truth_sd", "item": "the intercepts", "rater": "the raters' habits"}
    for role, priors in priors_by_role.items():
        if design.count_levels(role) > 1:
            compute_sd = partial(_compute_sd_of_means, groups=Groups.from_design(design, role))
            yield Feature(f"{role}_spread", [f"{role}s"], compute_sd, f"SD of the {role}s' mean ratings", priors)
        else:
            yield CheckResult(f"{role}_spread", "skipped", f"The ratings do not name several {role}s.")
    pairs = RaterPairs(design)
    if pairs.counts.any():
        yield Feature(
            "agreement",
            ["pairs of raters"],
            lambda category: pairs.count_agreements(category).sum() / pairs.counts.sum(),
            "share of pairs of raters who give the same rating",
            "the loadings, the thresholds and the raters' habits",
        )
    else:
        yield CheckResult("agreement", "skipped", NO_SECOND_RATER)


def _compute_sd_of_means(category: np.ndarray, groups: Groups) -> float:
    return groups.mean(category).std()


def _evaluate_feature(feature: Feature, comparison: ReplicateComparison) -> CheckResult:
    """Evaluate `feature` by its rank among the replicates, whose distribution is far from normal."""
    observed, replicated = comparison.observed[0], comparison.replicated
    tail = np.minimum((replicated <= observed).mean(0), (replicated >= observed).mean(0))
    lower, upper = np.quantile(replicated, [WARN_TAIL, 1 - WARN_TAIL], axis=0)
    # The rank does not distinguish values just outside the replicates' range from values far outside it.
    is_far_outside = np.maximum(lower - observed, observed - upper) > (upper - lower) / 4
    statuses = np.select([(tail == 0) & is_far_outside, tail < WARN_TAIL / observed.size], ["fail", "warn"], "pass")
    table = comparison.build_table({"entry": feature.entries}).assign(tail=tail, status=statuses)
    status = select_worst_status(statuses.tolist())
    message = f"The {feature.quantity} is within what the priors allow for."
    if status != "pass":
        first = table[table["status"] == status].astype(object).iloc[0]
        message = (
            f"The {feature.quantity}{f' ({format_quoted([first["entry"]])})' * (len(table) > 1)} is "
            f"{first['observed']:.2f}, where the priors expect {first['lower']:.2f} to {first['upper']:.2f}. "
            f"Reconsider priors= for {feature.priors}."
        )
    elif (
        feature.name == "end_categories" and (replicated > MAX_ENDPOINT_PROPORTION).mean() > MAX_EXTREME_DRAW_PROPORTION
    ):
        status = "warn"
        message = (
            "The priors are so wide that most data sets drawn from them use hardly anything but the ends of the "
            f"scale. Narrow priors= for {feature.priors}."
        )
    draw = partial(figures.draw_bands, table=table, ids=["entry"], quantity=feature.quantity, band="95% of prior draws")
    return CheckResult(feature.name, status, message, table, draw)
