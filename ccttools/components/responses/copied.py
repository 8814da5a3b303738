"""The response for ratings in which some subjects' forms are copies of one."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.responses.ordinal import Ordinal
from ccttools.design.copies import Copies
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.graph import OBSERVATION, Graph
from ccttools.graph.response import OBSERVED, Response, build_predictor
from ccttools.graph.terms import Term
from ccttools.likelihood.cumulative import draw_categories
from ccttools.likelihood.interval import build_logistic_log_probability
from ccttools.likelihood.links import LINKS
from ccttools.likelihood.ordinal import build_ordinal_log_probability
from ccttools.likelihood.predictor import Lookup, Predictor


class Copied(Ordinal):
    """The ordinal response for ratings in which the forms of some subjects are copies of one form.

    Where all raters of a subject give the same form, it counts once, and its author is summed out. The model is
    conditional on which forms are identical, so a simulation draws independent forms.

    Parameters
    ----------
    link : {"logit", "probit"}, default "logit"
        Logistic or normal noise.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift()], response=cct.Copied())
    """

    @property
    def title(self) -> str:
        return f"{super().title} and copied forms"

    def traits(self) -> set[str]:
        return super().traits() | {Capability.COPIED}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [*super().describe(traits), "identical forms of a subject are one form, by any one of their raters"]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if design.has_split_cells:
            return "a copy of a subject's form has no meaning where its ratings differ in a further facet"
        if Capability.CULTURES in traits:
            return "a copied form has no known rater, so its rater's culture has no meaning"
        return None

    def add_observed_variable(self, graph: Graph) -> None:
        copies = graph.design.copies
        if not copies.is_copied.any():
            return super().add_observed_variable(graph)
        _discount_copies(graph, copies)
        rows, scoring_units, ranks = (copies.candidates[column].to_numpy() for column in ("row", "case", "rank"))
        unit_of_row = np.zeros(len(graph.design), dtype=np.int64)
        unit_of_row[rows] = scoring_units
        unit_of_row = unit_of_row[copies.original]
        row_counts = np.bincount(unit_of_row[copies.is_copied])

        def logp(value: TensorVariable, cuts: TensorVariable, candidate_cuts: TensorVariable) -> TensorVariable:
            by_unit = (
                _sum_out_authors(copies, build_ordinal_log_probability(value[rows], candidate_cuts, self.link))
                / row_counts
            )
            if_copied = pt.where(pt.eq(value, value[copies.original]), by_unit[unit_of_row], -np.inf)
            return pt.where(copies.is_copied, if_copied, build_ordinal_log_probability(value, cuts, self.link))

        def random(cuts: np.ndarray, candidate_cuts: np.ndarray, rng: np.random.Generator, size: object) -> np.ndarray:
            is_author = ranks == rng.integers(np.isfinite(copies.log_priors).sum(1))[scoring_units]
            cuts = cuts.copy()
            cuts[rows[is_author]] = candidate_cuts[is_author]
            return draw_categories(LINKS[self.link].compute_cdf(cuts), rng)[copies.original]

        parameters = self.parameters(graph), _build_candidate_predictor(graph, copies).build_standardized_cuts()
        distribution = {"logp": logp, "random": random, "signature": "(n,c),(m,c)->(n)", "dtype": "int64"}
        pm.CustomDist(
            OBSERVED, *parameters, observed=self.get_observed_ratings(graph), dims=OBSERVATION, **distribution
        )

    def build_conditional_cumulative(self, graph: Graph, others: np.ndarray) -> TensorVariable:
        """Return P(rating <= c) conditional on `others`, the probability that each row is a copy with each category."""
        return (1 - others.sum(1, keepdims=True)) * self.cumulative(graph) + others.cumsum(1)[:, :-1]

    def build_fused_log_likelihood(self, graph: Graph) -> TensorVariable:
        copies, category = graph.design.copies, graph.design.category
        assert category is not None
        parts = []
        if (independent := np.flatnonzero(~copies.is_copied)).size:
            parts.append(
                build_predictor(graph)
                .select_ratings(independent)
                .build_fused_log_likelihood(category[independent], self.link)
            )
        if copies.is_copied.any():
            predictor, category = _build_candidate_predictor(graph, copies), category[copies.candidates["row"]]
            if self.link == "logit":
                pointwise = build_logistic_log_probability(predictor, pt.constant(0.0), category)
            else:
                pointwise = build_ordinal_log_probability(
                    pytensor.shared(category), predictor.build_standardized_cuts(), self.link
                )
            parts.append(_sum_out_authors(copies, pointwise).sum())
        return pt.sum(parts)


def allow_for_copies(response: Response, design: Design) -> Response:
    """Return `Copied` instead of an `Ordinal` response, if the ratings of `design` show copies."""
    if type(response) is Ordinal and not design.has_split_cells and design.copies.agreement.shows_copies:
        return Copied(response.link)
    return response


def _build_candidate_predictor(graph: Graph, copies: Copies) -> Predictor:
    """Return the predictor of each original rating with each candidate's rater effects, and the original's halo."""
    design, rows = graph.design, copies.candidates["row"].to_numpy()
    rater = replace(design.facets["rater"], codes=copies.candidates["rater"].to_numpy())
    swapped = replace(design, facets={"item": design.facets["item"].take(rows), "rater": rater})

    def build_lookup(term: Term) -> Lookup:
        lookup = graph.build_lookup(term)
        return replace(lookup, rows=swapped.compute_index(*term.axes) if lookup.per_group else lookup.rows[rows])

    (thresholds,), *others = ([build_lookup(term) for term in graph.terms.select_role(role)] for role in Ordinal.roles)
    original = build_predictor(graph)
    return Predictor(thresholds, original.n_cuts[rows], original.width, *others)


def _sum_out_authors(copies: Copies, pointwise: TensorVariable) -> TensorVariable:
    """Return each copied scoring unit's log probability, from those of the candidates' ratings."""
    log_priors = copies.log_priors
    index = copies.candidates["case"].to_numpy() * log_priors.shape[1] + copies.candidates["rank"].to_numpy()
    table = pytensor.shared(log_priors)
    return pt.logsumexp(table.ravel()[pytensor.shared(index)].inc(pointwise).reshape(table.shape), axis=1)


def _discount_copies(graph: Graph, copies: Copies) -> None:
    """Exclude copies from the counts and precisions that whiten the truths and halos."""
    for whitening in graph.coordinates.whitenings:
        variable = graph.variables[whitening.name]
        informative = graph.design.count_ratings(variable.dims, copies.is_original)
        if variable.is_high_dimensional and informative.shape == whitening.counts.shape:
            proportion = informative / np.maximum(graph.design.count_ratings(variable.dims), 1)
            whitening.counts = whitening.counts * proportion
            whitening.precision.set_value(whitening.precision.get_value() * proportion)
