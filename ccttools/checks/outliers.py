"""Ratings with the smallest predictive tail probabilities, which may be data entry errors."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ccttools.checks import figures
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import WARN_P
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.components.responses.continuous import convert_from_latent
from ccttools.data.decoding import decode_categories
from ccttools.graph.capability import Capability
from ccttools.likelihood.cumulative import compute_category_probabilities
from ccttools.posterior.distributions import MIN_PROBABILITY, PredictiveDistribution
from ccttools.utils.formatting import format_count, format_quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_LISTED_ROWS = 20


class SurprisingRatings(PredictiveCheck):
    """The status is never "fail", because an entry error requires correcting the data and not the model."""

    name, resamples_latents = "surprising_ratings", False
    skipped_for = ()

    def prepare_statistic(self) -> None:
        self.total, self.draws = np.zeros((len(self.design), self.design.scales[-1] - 1)), 0
        self.bounds = np.zeros((2, len(self.design)))

    def record_observed(self, dataset: CheckDataset) -> None:
        """Do nothing, because the observed ratings do not depend on the draw."""

    def record_replicate(self, dataset: CheckDataset) -> None:
        assert self.design.category is not None
        distribution = dataset.distribution
        self.total += (
            distribution.cumulative if isinstance(distribution, PredictiveDistribution) else distribution.mean[:, None]
        )
        self.bounds += distribution.compute_cdf_bounds(self.design.category)
        self.draws += 1

    def build_result(self) -> CheckResult:
        design, ratings, mean = self.design, self.fit.ratings, self.total / self.draws
        assert design.category is not None
        below, at_or_below = self.bounds / self.draws
        tail = (
            at_or_below - below if Capability.CLASSES in self.fit.model.traits else np.minimum(at_or_below, 1 - below)
        )
        tail_probability = np.maximum(tail, MIN_PROBABILITY)
        limit = WARN_P / (2 * len(design))
        outlier_count = int((tail_probability < limit).sum())
        rows = np.argsort(tail_probability, kind="stable")[: max(MIN_LISTED_ROWS, outlier_count)]
        roles: list[str] = [role for role in ("subject", "occasion", "item", "rater") if role in design.named]
        if ratings.is_continuous:
            modal_rating = convert_from_latent(mean[rows, 0], design)
        else:
            modal_rating = compute_category_probabilities(mean[rows]).argmax(1)
        observed_rating, modal_rating = (
            decode_categories(ratings, design.compute_index("item")[rows], x)
            for x in (design.category[rows], modal_rating)
        )
        table = pd.DataFrame(
            {
                **{role: design.get_levels(role)[design.compute_index(role)[rows]] for role in roles},
                "rating": observed_rating,
                "likeliest": modal_rating,
                "one_in": (1 / tail_probability[rows]).round(),
                "status": np.where(tail_probability[rows] < limit, "warn", "pass"),
            }
        )
        first = table.astype(object).iloc[0].map(lambda x: float(f"{x:.4g}") if isinstance(x, float) else x)
        location = ", ".join(f"{role} {format_quoted([first[role]])}" for role in roles) or "the one item"
        summary = (
            f"{format_count(outlier_count, 'rating')} may be mistyped; compare with the original forms."
            if outlier_count
            else f"No rating is further out than is to be expected among {len(design):,}."
        )
        message = (
            f"{summary} The most surprising is the {format_quoted([first['rating']])} for {location}, where "
            f"{format_quoted([first['likeliest']])} is likeliest."
        )
        draw = partial(_draw_odds, table=table.head(MIN_LISTED_ROWS), roles=roles, limit=1 / limit)
        return CheckResult(self.name, "warn" if outlier_count else "pass", message, table, draw)


def _draw_odds(axes: "Axes", table: pd.DataFrame, roles: list[str], limit: float) -> None:
    figures.label_rows(axes, table, roles)
    figures.draw_status_markers(axes, table, "one_in", "rating")
    axes.axvline(limit, color="grey", linestyle="--", label="beyond chance")
    axes.set(xscale="log", xlabel="a rating this far out comes once in")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    figures.add_legend(axes)
