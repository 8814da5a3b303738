"""Unpooled scores, which depend on a visit's ratings but not on its group, trend or earlier visits."""

import numpy as np
import xarray as xr

from ccttools.components.factors.visit_scores import UNPOOLED_SCORES
from ccttools.design.design import Design
from ccttools.posterior.draws import find_draws, stack_chains
from ccttools.posterior.extension import build_fitted_positions
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.rescoring import rescore_subjects
from ccttools.tables.scored import ScoreDraws


def compute_score_moments(fit: Posterior) -> xr.Dataset:
    """Return the `mean` and `sd` of all fitted scores on each construct."""
    score = stack_chains(find_draws(fit.idata, fit.design.qualify_name("score")))
    moments = {"mean": score.mean((0, 1), dtype=float), "sd": score.std(1, dtype=float).mean(0)}
    return xr.Dataset({name: ("construct", values) for name, values in moments.items()})


def compute_unpooled_scores(
    fit: Posterior, sd_multiplier: float, design: Design | None = None, positions: dict[str, np.ndarray] | None = None
) -> ScoreDraws:
    """Rescore every visit under one normal prior, whose SD is `sd_multiplier` times that of the fitted scores."""
    design = design or fit.design
    positions = positions or build_fitted_positions(design)
    moments = fit.get_derived_result(SCORE_MOMENTS)
    prior = {"mean": moments["mean"].values.tolist(), "sd": (sd_multiplier * moments["sd"].values).tolist()}
    design = design.override_choices({UNPOOLED_SCORES: prior})
    return ScoreDraws.from_samples(fit, design, rescore_subjects(fit, design, positions))


SCORE_MOMENTS = DerivedResult("score_range", compute_score_moments)
