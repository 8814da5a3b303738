"""The regression of the truth on the ratings of judges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.judges.predictors import JudgeCoding, format_predictor_column
from ccttools.data import Ratings
from ccttools.data.cells import ensure_list
from ccttools.design.design import Design
from ccttools.design.formula import declare_unscaled_slope, parse_formula
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.specification import ModelSpecification
from ccttools.graph.terms import Term
from ccttools.likelihood.links import LINKS
from ccttools.likelihood.predictor import add_lookups
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_list

UNSUPPORTED_TRAITS = {
    Capability.ANCHORED: "reference_raters= and anchors= would both set the scale",
    Capability.OUTCOME: "outcomes of subjects whom only judges rated would be ignored",
}


class Judges(Component):
    """Makes some raters the reference, who define the truth and the points. All others are judges, who predict it.

    The likelihood holds only the reference ratings, and the scores are regressed on the judges' ratings. Errors that
    judges share therefore never become part of the truth, and a judge has only the weight that the reference ratings
    support. A subject whom only judges rated gets the scores that this regression predicts.

    Parameters
    ----------
    reference_raters : sequence of labels
        The raters who define the truth.
    effects : str, optional
        Formula of the covariates that the judges' biases may follow, such as ``"log_length + own_family"``. The
        default is the formula of the scores.
    coding : mapping, optional
        How the judges' ratings are standardized. Fitting sets it.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `judge_slope`, `judge_weight_sd` and `judge_item_slope`.

    Examples
    --------
    >>> judges = cct.Judges(["Ann", "Bo"], effects="log_length")
    >>> model = cct.Model(cct.Factors(groups="system"), cct.ItemThresholds(), [cct.Shift()], terms=[judges])
    """

    reference_raters: Sequence[Any] = ()
    effects: str | None = None
    coding: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "reference_raters", tuple(ensure_list(self.reference_raters)))
        if not self.reference_raters:
            raise ModelError("reference_raters must list at least one rater.")
        if self.effects is not None:
            parse_formula(self.effects)
        super().__post_init__()
        if isinstance(prior := self.collect_priors()["judge_slope"], Prior) and not prior.is_symmetric:
            raise ModelError(
                f"judge_slope changes sign with the scores, so its prior must be symmetric, not {prior!r}."
            )

    def __repr__(self) -> str:
        effects = f", effects={self.effects!r}" if self.effects else ""
        return f"Judges(reference_raters={list(self.reference_raters)!r}{effects})"

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        return {
            "judge_slope": Prior("Normal", mu=0, sigma=2),
            "judge_weight_sd": Prior("HalfNormal", sigma=0.5),
            "judge_item_slope": Prior("Normal", mu=0, sigma=2),
        }

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            f"the likelihood holds the ratings of {format_list(self.reference_raters, 12)}; other raters are judges",
            "mean of score += judge_slope . (the judges' standardized mean, its group means, the judges' covariates)",
            "mean of score += judge_weight . (each judge's deviation from that mean, its group means)",
            "judge_weight ~ Normal(0, judge_weight_sd), with several judges",
            "truth += judge_item_slope . (the judges' deviation on the item, its group means) * residual_weight",
            "points are the mean over the reference raters' shifts and halos",
        ]

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        if not self.coding or not set(ratings.labels["rater"]).isdisjoint(self.coding["judges"]):
            raise ModelError(
                "With reference_raters=, the model describes only the reference ratings. Pass it the `model` and the "
                "`ratings` of a fit."
            )

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        return next((reason for trait, reason in UNSUPPORTED_TRAITS.items() if trait in traits), None)

    def prepare_graph(self, graph: Graph) -> None:
        graph.mean_offsets["score"] = partial(self._build_score_mean, graph)

    def build(self, graph: Graph) -> list[Term]:
        return [*_build_panel_average(graph), *self._build_item_offsets(graph)]

    def _build_item_offsets(self, graph: Graph) -> Iterator[Term]:
        coding = JudgeCoding(**self.coding)
        if not coding.has_item_predictors:
            return
        deviations = _read_predictors(graph, "judge_item_predictors", coding.list_predictor_indices()["item"])
        graph.add_dim("judge_item_predictor", coding.list_group_levels(["item"]))
        offset = pt.sum(deviations * graph.parameter("judge_item_slope", "judge_item_predictor")[:, None], axis=1)
        if weight := graph.variables.get("residual_weight"):  # the offset explains a part of the item's residual
            offset = offset * weight.value
        yield Term("location", offset, ("subject", "item"), "subjects")

    def _build_score_mean(self, graph: Graph) -> TensorVariable:
        """Return the prediction by subject and construct, in residual SDs of the scores."""
        coding = JudgeCoding(**self.coding)
        indices = coding.list_predictor_indices()
        graph.add_dim("judge_predictor", coding.list_panel_predictors())
        slope = graph.parameter("judge_slope", ("judge_predictor", "construct"))
        declare_rescaling(graph, "judge_slope")
        mean = pt.sum(_read_predictors(graph, "judge_panel_predictors", indices["panel"]) * slope, axis=1)
        if not indices["deviation"].size:
            return mean
        # Non-centred, because a few reference ratings identify the weights only weakly.
        graph.add_dim("judge_deviation", coding.list_deviation_predictors())
        dims = ("judge_deviation", "construct")
        standardized = graph.draw("judge_weight_own", pm.Normal, dims, internal=True)
        weight = graph.report("judge_weight", graph.parameter("judge_weight_sd", positive=True) * standardized, dims)
        declare_rescaling(graph, "judge_weight_own", "judge_weight")
        return mean + pt.sum(_read_predictors(graph, "judge_deviations", indices["deviation"]) * weight, axis=1)


def find_judges(model: ModelSpecification) -> Judges | None:
    return next((term for term in model.terms if isinstance(term, Judges)), None)


def find_reference_ratings(model: ModelSpecification, design: Design) -> np.ndarray:
    """Return a mask of the ratings of `design` that are not by a judge of `model`."""
    judges = find_judges(model)
    return ~design.get_levels("rater").isin(judges.coding["judges"] if judges else [])[design.compute_index("rater")]


def _build_panel_average(graph: Graph) -> Iterator[Term]:
    """Add the variance between the reference raters to the average rater's noise, so that points are their mean.

    Near an end of the scale, raters who differ have a less extreme mean than one rater without shift and halo.
    """
    terms = [term for term in graph.terms.select_role("location") if term.source in ("raters", "halo")]
    if not terms or not (links := LINKS.keys() & graph.traits) or Capability.UNORDERED_THRESHOLDS in graph.traits:
        return
    locations = add_lookups([graph.build_lookup(term) for term in terms])
    variance = graph.report("reference_variance", locations.var(), internal=True, quantity=True)
    if "rater" in graph.design.averaged_facets:
        yield Term("precision", (1 + variance / LINKS[min(links)].variance) ** -0.5, ())


def _read_predictors(graph: Graph, name: str, indices: np.ndarray) -> TensorVariable:
    """Add the predictors with these `indices` as data, with the subject as the first axis."""
    columns = [format_predictor_column(index) for index in indices.ravel()]
    for column in columns:
        declare_unscaled_slope(graph.design, column, "subject")
    values = np.column_stack([graph.design.read_covariate(column, "subject").to_numpy(float) for column in columns])
    return graph.data(name, values.reshape(-1, *indices.shape))
