"""The response for ratings that are numbers: measurements, and sliders."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import expit, logit

from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.graph.graph import OBSERVATION, Graph
from ccttools.graph.priors import Prior
from ccttools.graph.response import OBSERVED, USER_DISTRIBUTION, Response, build_lookups, separate_culture_truths
from ccttools.graph.terms import Term
from ccttools.likelihood.predictor import add_lookups, multiply_lookups

SPAN = 8.0  # latent units between the scale endpoints, about the range of ordinal ratings and of the priors
SLIDER_MARGIN = 0.005  # the endpoints move inward by this proportion, because their log odds are infinite
MIN_RESOLUTION, MAX_RESOLUTION = 1e-4 * SPAN, 0.1
QUADRATURE = np.polynomial.hermite_e.hermegauss(21)


class Continuous(Response):
    """The response for numeric ratings with normal noise; for a slider, normal on the log-odds scale.

    Ratings are rescaled to latent units from -4 to 4, or converted to log odds if they were read with `bounds=`. The
    model's thresholds slot must be None.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is `noise_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), None, [cct.Shift()], response=cct.Continuous())
    """

    default_priors: ClassVar[dict[str, Prior]] = {"noise_sd": Prior("HalfNormal", sigma=2)}
    family: ClassVar[str] = "continuous"
    kinds: ClassVar[tuple[str, ...]] = ("continuous", "slider")
    roles: ClassVar[tuple[str, ...]] = ("location", "stretch", "precision")
    equation: ClassVar[tuple[str, ...]] = (
        "rater_scale * rating ~ Normal(truth - rater_shift, noise_sd * difficulty / rater_competence)",
        "(a multiplier that no component gives is 1, a shift 0)",
    )

    @property
    def title(self) -> str:
        return "rater model for continuous ratings"

    def traits(self) -> set[str]:
        return {Capability.CONTINUOUS}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [f"ratings are rescaled to run from {-SPAN / 2:g} to {SPAN / 2:g}; those on a slider become log odds"]

    def find_incompatibility(self, component: Component) -> str | None:
        if getattr(component, "marker_threshold", False):
            return "A continuous response has no threshold for marker_threshold= to fix"
        return super().find_incompatibility(component)

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        super().read_scale(ratings, design)
        design.choices["slider"] = ratings.kind == "slider"

    def assemble_terms(self, graph: Graph) -> None:
        design = graph.design
        graph.terms.append(Term("precision", 1 / graph.parameter("noise_sd", positive=True), ()))
        latent = np.zeros(len(design)) if design.category is None else convert_to_latent(design.category, design)
        counts = np.maximum(design.count_ratings(["item"]), 1)
        means = np.bincount(design.compute_index("item"), latent, counts.size) / counts
        graph.offers["item_anchor"] = graph.data("item_mean", means)

    def get_observed_ratings(self, graph: Graph) -> TensorVariable:
        assert graph.design.category is not None
        return graph.data("latent_rating", convert_to_latent(graph.design.category, graph.design))

    def parameters(self, graph: Graph, by_class: bool = False) -> TensorVariable:
        """Return the mean and the SD of each rating, stacked on the last axis."""
        mean, variance = _build_moments(graph, by_class)
        return pt.stack(pt.broadcast_arrays(mean, pt.sqrt(variance)), axis=-1)

    def random(self, parameters: TensorVariable) -> TensorVariable:
        return pm.Normal.dist(parameters[..., 0], parameters[..., 1])

    def add_observed_variable(self, graph: Graph) -> None:
        if graph.design.choices.get(USER_DISTRIBUTION):
            return super().add_observed_variable(graph)
        mean, variance = _build_moments(graph)
        pm.Normal(OBSERVED, mean, pt.sqrt(variance), observed=self.get_observed_ratings(graph), dims=OBSERVATION)

    def build_pointwise_log_likelihood(self, graph: Graph) -> TensorVariable:
        mean, variance = _build_moments(graph, graph.latent is not None)
        error = self.get_observed_ratings(graph) - mean
        return -0.5 * (error * error / variance + pt.log(2 * np.pi * variance))

    def forecast(self, graph: Graph) -> TensorVariable:
        return self.parameters(graph)

    def build_forecast_probability(self, graph: Graph) -> TensorVariable:
        forecast = self.forecast(graph)
        return pt.exp(pm.logp(pm.Normal.dist(forecast[:, 0], forecast[:, 1]), self.get_observed_ratings(graph)))

    def build_simulated_ratings(self, graph: Graph) -> TensorVariable:
        return convert_from_latent(super().build_simulated_ratings(graph), graph.design)

    def cumulative(self, graph: Graph, shift: np.ndarray | None = None) -> TensorVariable:
        """Return one column: the expected proportion of the scale above the rating, as for a two-category scale."""
        mean, variance = (x[:, None] for x in _build_moments(graph))
        if shift is not None:
            mean = mean - shift / pt.atleast_1d(_build_rater_scale(graph))[:, None]
        if not graph.design.choices["slider"]:
            return 1 - convert_from_latent(mean, graph.design)
        nodes, weights = QUADRATURE
        proportions = convert_from_latent(mean + pt.sqrt(variance) * nodes, graph.design)
        return 1 - (proportions * (weights / weights.sum())).sum(-1, keepdims=True)


def convert_to_latent(proportion: np.ndarray, design: Design) -> np.ndarray:
    """Convert a `proportion` of the scale, from 0 to 1, to latent units."""
    return (
        logit(SLIDER_MARGIN + (1 - 2 * SLIDER_MARGIN) * proportion)
        if design.choices["slider"]
        else SPAN * (proportion - 0.5)
    )


def convert_from_latent(latent: Any, design: Design) -> Any:
    """Invert `convert_to_latent`, for arrays or tensors."""
    if not design.choices["slider"]:
        return latent / SPAN + 0.5
    squeezed = pt.sigmoid(latent) if isinstance(latent, TensorVariable) else expit(latent)
    return ((squeezed - SLIDER_MARGIN) / (1 - 2 * SLIDER_MARGIN)).clip(0, 1)


def _build_moments(graph: Graph, by_class: bool = False) -> tuple[TensorVariable, TensorVariable]:
    rest, truth = separate_culture_truths(graph) if by_class else (graph, None)
    location = add_lookups(build_lookups(rest, "location"))
    location = location if truth is None else location + truth
    rater_scale = _build_rater_scale(graph)
    inverse_sd = rater_scale * multiply_lookups(build_lookups(graph, "precision"))
    resolution = graph.design.choose("grain", lambda: _estimate_resolution(graph.design))
    return location / rater_scale, 1 / (inverse_sd * inverse_sd) + graph.data(
        "rounding_variance", np.array(resolution**2 / 12)
    )


def _build_rater_scale(graph: Graph) -> TensorVariable:
    """Return the scale by rating. It is 1 for a constant rater, whose estimate would diverge and bias the others."""
    design, rater_scale = graph.design, multiply_lookups(build_lookups(graph, "stretch"))
    if not (constant := design.choose("constant raters", lambda: _find_constant_raters(design))):
        return rater_scale
    return pt.where(
        graph.data("never_varies", design.get_levels("rater").isin(constant)[design.compute_index("rater")]),
        1.0,
        rater_scale,
    )


def _find_constant_raters(design: Design) -> list[Any]:
    if design.category is None:
        return []
    counts = pd.Series(design.category).groupby(design.compute_index("rater")).agg(["nunique", "size"])
    return design.get_levels("rater")[counts.index[(counts["nunique"] == 1) & (counts["size"] > 2)]].tolist()


def _estimate_resolution(design: Design) -> float:
    """Return the ratings' rounding resolution. Without rounding noise, identical ratings have infinite density."""
    if design.category is None:
        return MIN_RESOLUTION
    steps = np.diff(np.unique(convert_to_latent(design.category, design).round(9)))
    return float(np.clip(steps.min(initial=np.inf), MIN_RESOLUTION, MAX_RESOLUTION))
