"""Truths that are unrelated to each other."""

from collections.abc import Mapping
from typing import ClassVar

from ccttools.components.common.threshold_offsets import build_item_threshold_offset
from ccttools.components.cultures.mixture import CulturalTruth
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term


class Independent(CulturalTruth):
    """A truth for each item, or with several subjects for each subject and item, from one normal distribution.

    Parameters
    ----------
    cultures : int, default 1
        The number of rater cultures, each of which has its own truths. Memberships are summed out.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `truth_mean`, `truth_sd` and, with several cultures, `culture_weight`.

    Examples
    --------
    >>> model = cct.Model(cct.Independent(cultures=2), cct.FixedThresholds(), [cct.Shift()])
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        "truth_mean": Prior("Normal", mu=0, sigma=2),
        "truth_sd": Prior("HalfNormal", sigma=2),
    }

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        return {**self.default_priors, **self.get_culture_priors()}

    def traits(self) -> set[str]:
        return super().traits() | {Capability.LOCATION}

    def describe(self, traits: frozenset[str]) -> list[str]:
        line = f"truth[subject, item{', culture' * (self.cultures > 1)}] ~ Normal(truth_mean, truth_sd)"
        return [line, *super().describe(traits)]

    def build(self, graph: Graph) -> Term:
        dims = self.resolve_truth_dims(graph)
        source = "items" if dims == ("item",) else "subjects"
        sd = graph.parameter("truth_sd", positive=True)
        mean, threshold_offset = graph.parameter("truth_mean"), build_item_threshold_offset(graph)
        if threshold_offset is not None:
            graph.coordinates.translate_variable(mean, threshold_offset.mean())
        axes = (*dims, "culture") if self.cultures > 1 else dims
        truth = graph.varying(
            "truth", axes, sd, mean=mean, competes_with=None if threshold_offset is None else -threshold_offset.mean()
        )
        if self.cultures == 1:
            return Term("location", truth, dims, source)
        by_culture = truth.reshape((-1, truth.shape[-1])).T
        return self.build_mixture_term(graph, "location", by_culture, dims, source)
