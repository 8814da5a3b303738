"""Raters whose shift differs between constructs, such as an optimist who rates risks low and skills high."""

from collections.abc import Mapping
from typing import ClassVar

from ccttools.components.common.batch import add_panel_offset
from ccttools.components.factors.structure import Structure, compute_construct_weights, get_halo_keys
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import RaterEffect
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term


class ConstructBias(RaterEffect):
    """A deviation from the rater's shift for each construct. A positive bias gives lower ratings.

    With the shift, it gives each rater a `construct_shift` on each construct's positively keyed items. These
    correlate by `shift_corr`, which is negative where constructs have opposite directions. It requires several
    constructs with known items.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is
        `construct_bias_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors("construct"), cct.ItemThresholds(), [cct.Shift(), cct.ConstructBias()])
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {"construct_bias_sd": Prior("HalfNormal", sigma=1)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            "construct_bias[rater, construct] ~ Normal(0, construct_bias_sd); sums to zero both ways",
            "it is added to the shift of each item in its keyed direction",
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if reason := super().obstacle(design, traits) or check_known_constructs(design, traits):
            return reason
        if design.count_levels("form") == design.count_levels("rater"):
            return "each rater sees one subject, so a bias per construct cannot be told from a halo"
        return None

    def build(self, graph: Graph) -> Term:
        design, dims = graph.design, ("rater", "construct")
        construct_weights, keys = compute_construct_weights(design), get_halo_keys(design)
        sd = graph.parameter("construct_bias_sd", positive=True)
        bias = graph.varying("construct_bias", dims, sd, zero_sum=dims, internal=True)
        total = bias
        if "rater_shift" in graph.variables:
            total = bias + graph.variables["rater_shift"].value[:, None]
            shift_variance, inverse_count = graph.variables["shift_sd"].value ** 2, 1 / bias.shape[1]
            graph.report(
                "shift_corr", (shift_variance - inverse_count * sd**2) / (shift_variance + (1 - inverse_count) * sd**2)
            )
        graph.report("construct_shift", total, dims)
        bias = add_panel_offset(graph, "construct_bias", sd)
        graph.offers["construct_bias"] = location = -bias @ graph.data(
            "keyed_construct_shares", construct_weights.T * keys
        )
        return Term("location", location, ("rater", "item"))


def check_known_constructs(design: Design, traits: frozenset[str]) -> str | None:
    """Return why a rater effect cannot differ by construct, or None if it can."""
    if (
        Capability.LOADINGS not in traits
        or Capability.EXPLORATORY in traits
        or len(Structure.from_factors(None, design).names) < 2
    ):
        return (
            "an effect per construct needs several constructs whose items are known. "
            "In raters=, leave out ConstructBias() and use Halo() without by_construct"
        )
    return None
