"""One rater's ratings beside what other raters are expected to give: by form, by item and by category."""

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.data.decoding import build_category_labels, convert_to_points, decode_points, list_distinct_categories
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import build_fitted_positions
from ccttools.posterior.leave_one_out import mix_distributions
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.tables.rater_panel import choose_draw_count
from ccttools.tables.rater_residuals import RATER_RESIDUALS, compute_expected_points

# The columns of `compare_ratings`, after those of the facets, whose names are the user's.
RATING, EXPECTED, SQUARE = "(rating)", "(expected)", "(square)"


def compute_average_rater_residuals(fit: Posterior) -> xr.Dataset:
    """Return by fitted rating the `expected` points of an average rater, and the Pearson `residual` from them."""
    design, samples = fit.design, Samples.from_idata(fit.idata, choose_draw_count(len(fit.design)))
    assert design.category is not None
    positions = {name: indices for name, indices in build_fitted_positions(design).items() if name != "rater"}
    conditioned = ConditionedGraph(fit, ConditionedGraph.from_fitted_rows(fit).graph.design, positions)
    weights = np.full((len(samples), 1), 1 / len(samples))
    (distribution,) = mix_distributions(conditioned, design, [conditioned.graph], samples, weights)
    expected = compute_expected_points(fit.ratings, design.compute_index("item"), distribution)
    residual = distribution.compute_pearson_residuals(design.category)
    return xr.Dataset({"expected": ("rating", expected), "residual": ("rating", residual)})


def compare_ratings(fit: Posterior, rater: int) -> pd.DataFrame:
    """Return a row per rating of `rater`: the labels of its other facets, and its points in the original coding."""
    design, average = fit.design, fit.get_derived_result(AVERAGE_RATER_RESIDUALS)
    assert design.category is not None
    rows = np.flatnonzero(design.compute_index("rater") == rater)
    names = [name for name in design.facets if name == "item" or (name != "rater" and design.count_levels(name) > 1)]
    item = design.compute_index("item")[rows]
    return pd.DataFrame(
        {
            **{name: design.get_levels(name)[design.compute_index(name)[rows]] for name in names},
            RATING: decode_points(fit.ratings, item, convert_to_points(fit.ratings, item, design.category[rows])),
            EXPECTED: decode_points(fit.ratings, item, average["expected"].values[rows]),
            SQUARE: average["residual"].values[rows] ** 2,
        }
    )


def rank_surprising_forms(comparison: pd.DataFrame) -> pd.DataFrame:
    """Return the most surprising rating of each form of `compare_ratings`, the most surprising form first.

    Forms are ordered by the z-score of their chi-square. Without subjects, each rating is a form.
    """
    ids = comparison.columns.drop(["item", RATING, EXPECTED, SQUARE]).tolist()
    forms = comparison.groupby(ids if "subject" in ids else comparison.index, sort=False)[SQUARE]
    surprise = (forms.sum() - forms.size()) / np.sqrt(2 * forms.size())
    return comparison.loc[forms.idxmax().to_numpy()[np.argsort(-surprise.to_numpy(), kind="stable")]]


def compare_category_use(fit: Posterior, rater: int) -> pd.DataFrame:
    """Return by category the proportion `observed` for `rater`, and `expected` of a typical rater with that shift."""
    design = fit.design
    assert design.category is not None
    rows = np.flatnonzero(design.compute_index("rater") == rater)
    labels = build_category_labels(fit.ratings)[design.compute_index("item")[rows]]
    observed = labels[np.arange(rows.size), design.category[rows]]
    probabilities = fit.get_derived_result(RATER_RESIDUALS)["typical_probability"].values[rows]
    return pd.DataFrame(
        {
            "category": code,
            "observed": (observed == code).mean(),
            "expected": probabilities[labels == code].sum() / rows.size,
        }
        for code in list_distinct_categories(fit.ratings)
    )


AVERAGE_RATER_RESIDUALS = DerivedResult("average_rater_residuals", compute_average_rater_residuals)
