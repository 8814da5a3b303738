"""Cultures as deviations from a structured truth, which is then their mean."""

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior

SCORE_OFFSET = "culture_score_offset"
CULTURE_AXES = dict.fromkeys(("culture_profile", "culture_score", SCORE_OFFSET, "culture_residual"), -1)


def list_deviations(has_scores: bool, has_residual: bool) -> dict[str, str]:
    """Return the dims of each deviation, as text."""
    return (
        {"culture_profile": "item"}
        | ({"culture_score": "subject, construct"} if has_scores else {})
        | ({"culture_residual": "subject, item"} if has_residual else {})
    )


def build_deviation_priors(deviations: dict[str, str]) -> dict[str, Prior]:
    return {f"{name}_sd": Prior("HalfNormal", sigma=1) for name in deviations}


def describe_deviations(deviations: dict[str, str]) -> list[str]:
    return [
        f"{name}[{dims}, culture] ~ Normal(0, {name}_sd), added to the {'score' if 'construct' in dims else 'truth'}; "
        "sums to zero over cultures"
        for name, dims in deviations.items()
    ]


def build_deviations(graph: Graph, has_residual: bool) -> TensorVariable:
    """Return each culture's deviation from the mean truth, by culture and cell. It is constant over occasions."""

    def draw_deviation(name: str, *dims: str, internal: bool = True) -> TensorVariable:
        sd = graph.parameter(f"{name}_sd", positive=True)
        return graph.varying(name, (*dims, "culture"), sd, zero_sum="culture", internal=internal)

    subject, item = (
        graph.data(f"culture_cell_{dim}", index) for dim, index in graph.design.split_pairs("cell").items()
    )
    deviation = draw_deviation("culture_profile", "item", internal=False)[item]
    if "score" in graph.offers:
        offset = _scale_like_scores(graph, draw_deviation("culture_score", "subject", "construct"))
        deviation = deviation + (offset[subject] * graph.variables["loading"].value[item][:, :, None]).sum(1)
    if has_residual:
        deviation = deviation + draw_deviation("culture_residual", "cell")
    return deviation.T


def _scale_like_scores(graph: Graph, standardized: TensorVariable) -> TensorVariable:
    """Give the deviations the scores' correlations and unit, so that they do not depend on the identification."""
    offset = standardized
    if cholesky := graph.variables.get("construct_corr_root"):
        offset = (cholesky.value[None, :, :, None] * offset[:, None]).sum(2)
    if (construct_sd := graph.offers["construct_sd"]) is not None:
        offset = offset * pt.shape_padright(construct_sd)
    offset = graph.report(SCORE_OFFSET, offset, ("subject", "construct", "culture"), internal=True)
    declare_rescaling(graph, standardized.name)
    declare_rescaling(graph, SCORE_OFFSET, in_score_units=True)
    return offset
