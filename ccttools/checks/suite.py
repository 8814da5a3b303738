"""The suite of checks for a fit, in reporting order."""

from collections.abc import Mapping

import numpy as np
from threadpoolctl import threadpool_limits

from ccttools.checks import agreement, category_use, constructs, drift, predictive, rater_effects, residuals
from ccttools.checks.anchors import check_anchors
from ccttools.checks.competence import check_competence
from ccttools.checks.cultures import Cultures
from ccttools.checks.design import check_coverage, check_linkage
from ccttools.checks.mean_squares import InfitOutfit
from ccttools.checks.outliers import SurprisingRatings
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.checks.result import CheckResult, Checks
from ccttools.checks.sampling import check_sampling
from ccttools.checks.sensitivity import check_sensitivity
from ccttools.checks.user_statistic import Statistic, UserStatistic
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError, require_integer

PREDICTIVE = (
    category_use.CategoryUse,
    category_use.CategoryUseByItem,
    category_use.CategoryUseByRater,
    agreement.Agreement,
    constructs.ItemCorrelations,
    constructs.ItemPlacement,
    rater_effects.HaloCheck,
    rater_effects.ItemBiasCheck,
    Cultures,
    agreement.ItemDifficulty,
    residuals.ResidualsByRater,
    residuals.ResidualsByItem,
    residuals.ResidualsBySubject,
    residuals.ResidualsByOccasion,
    drift.RaterDrift,
    drift.ItemDrift,
    residuals.ResidualsByCovariate,
    InfitOutfit,
    SurprisingRatings,
)
# The replicate count decreases with the number of ratings, which bounds the run time.
RATINGS_TIMES_REPLICATES, MIN_REPLICATES, MAX_REPLICATES = 3_000_000, 100, 200
MIN_DRAWS = 40


def check_fit(fit: Posterior, statistics: Mapping[str, Statistic] | None = None, seed: int | None = None) -> Checks:
    fit.require_subjects()
    seed = fit.record.seed if seed is None else require_integer("seed", seed, 0)
    user_statistics = {} if statistics is None else statistics
    if not isinstance(user_statistics, Mapping) or not all(
        isinstance(k, str) and callable(v) for k, v in user_statistics.items()
    ):
        raise ModelError("statistics must be a dict from names to functions of the table of ratings.")
    samples, evaluator = _select_samples(fit), PredictiveEvaluator(fit)
    checks: list[predictive.PredictiveCheck] = [check_type(fit, samples) for check_type in PREDICTIVE]
    checks += [residuals.ResidualsByFacet(fit, samples, facet) for facet in fit.design.further_facets]
    # The matrices are small, so additional threads only add synchronization overhead.
    with threadpool_limits(1):
        first = [check_sampling(fit), check_linkage(fit), check_coverage(fit), check_competence(fit)]
        first += check_anchors(fit)
        last = check_sensitivity(fit, evaluator.graph)
        if duplicate_names := user_statistics.keys() & {
            *(result.name for result in (*first, last)),
            *(check.name for check in checks),
        }:
            raise ModelError(
                f"There is a check called {min(duplicate_names)!r} already; give your statistic another name."
            )
        checks += [UserStatistic(fit, samples, name, function) for name, function in user_statistics.items()]
        if len(samples) < MIN_DRAWS:
            reason = f"It needs {MIN_DRAWS} draws, and the fit has {len(samples)}."
            replicated = [CheckResult(check.name, "skipped", reason) for check in checks]
        else:
            replicated = predictive.run_predictive_checks(checks, evaluator, samples, seed)
    return Checks([*first, *replicated, last])


def run_single_check(fit: Posterior, check_type: type[predictive.PredictiveCheck]) -> CheckResult:
    samples = _select_samples(fit)
    with threadpool_limits(1):
        return predictive.run_predictive_checks(
            [check_type(fit, samples)], PredictiveEvaluator(fit), samples, fit.record.seed
        )[0]


def _select_samples(fit: Posterior) -> Samples:
    replicate_count = np.clip(RATINGS_TIMES_REPLICATES // len(fit.design), MIN_REPLICATES, MAX_REPLICATES)
    return Samples.from_idata(fit.idata, int(replicate_count))
