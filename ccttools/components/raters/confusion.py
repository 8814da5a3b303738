"""The raters of the Dawid-Skene model: for each true class, the probability of each answer."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import LogTransform
from pytensor.tensor import TensorVariable

from ccttools.components.common.class_axes import convert_contrasts_to_logits, get_shared_codes
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import RaterEffect
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.utils.errors import ModelError

DIMS = ("rater", "true_class", "answer")
# The limit on the entries of all raters' matrices is the rating count, clipped to this range.
MIN_ENTRY_LIMIT, MAX_ENTRY_LIMIT = 2000, 20_000
SD_UNIT = 0.05  # above this, the coordinate of confusion_sd is linear


class Confusion(RaterEffect):
    """A confusion matrix for each rater: the probability of each answer given the true class.

    It requires the `Nominal` response, and the same classes for all items.

    Parameters
    ----------
    pooled : bool, default True
        Whether each rater's matrix is shrunk toward the panel's. If False, its rows have independent Dirichlet
        priors.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. If `pooled`, the parameters
        are `clarity_mean`, `clarity_sd`, `skill_sd`, `preference_sd` and `confusion_sd`; otherwise `confusion_weight`
        and `confusion_accuracy`, which must be a number.

    Examples
    --------
    >>> model = cct.Model(cct.Classes(), None, [cct.Confusion()], response=cct.Nominal())
    """

    pooled: bool = True
    suits: ClassVar[tuple[str, ...]] = ("nominal",)

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        if not self.pooled:
            return {"confusion_weight": 8.0, "confusion_accuracy": 0.6}
        return {
            "clarity_mean": Prior("Normal", mu=0.7, sigma=0.5),
            "clarity_sd": Prior("HalfNormal", sigma=0.3),
            "skill_sd": Prior("HalfNormal", sigma=0.5),
            "preference_sd": Prior("HalfNormal", sigma=1),
            "confusion_sd": Prior("HalfNormal", sigma=0.5),
        }

    def traits(self) -> set[str]:
        return {Capability.CONFUSION}

    def describe(self, traits: frozenset[str]) -> list[str]:
        if not self.pooled:
            return [
                "confusion[rater, class] ~ Dirichlet, worth confusion_weight ratings, a share confusion_accuracy right"
            ]
        return [
            "confusion[rater, class] = softmax(preference[rater] - rater_skill[rater] * clarity[class] + own part)",
            "log clarity[class, answer] ~ Normal(clarity_mean, clarity_sd) if wrong; clarity is 0 if right",
            "rater_skill ~ Normal(1, skill_sd), with mean 1; preference[rater, answer] ~ Normal(0, preference_sd)",
            "own part[rater, class, answer] ~ Normal(0, confusion_sd), with three classes or more and enough ratings",
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if get_shared_codes(design) is None:
            return "it needs all items to have the same classes; cct.gcm() does not"
        if Capability.CULTURES in traits:
            return "a culture is not identifiable apart from a way of confusing classes; use cct.gcm(cultures=)"
        return super().obstacle(design, traits)

    def build(self, graph: Graph) -> Term:
        design = graph.design
        identity = graph.data("right_answer", np.eye(design.count_levels("answer")))
        if self.pooled:
            is_small = design.choose("few confusions", lambda: _is_within_entry_limit(design))
            confusion = pt.special.softmax(
                _build_pooled_logits(
                    graph, identity, has_rater_deviations=is_small and design.count_levels("answer") > 2
                ),
                axis=-1,
            )
            confusion = graph.report("confusion", confusion, DIMS) if is_small else confusion
        else:
            confusion = _draw_unpooled_confusion(graph, identity)
        graph.report("rater_accuracy", (confusion * identity).sum(2).mean(1), "rater")
        return Term("confusion", confusion, "rater")


def _is_within_entry_limit(design: Design) -> bool:
    return design.count_levels(*DIMS) <= np.clip(len(design), MIN_ENTRY_LIMIT, MAX_ENTRY_LIMIT).item()


def _build_pooled_logits(graph: Graph, identity: TensorVariable, has_rater_deviations: bool) -> TensorVariable:
    """Return the confusion logits. Positive clarity and a mean skill of 1 prevent label switching."""
    mean, sd = graph.parameter("clarity_mean"), graph.parameter("clarity_sd", positive=True)
    graph.coordinates.set_initial_value(mean, 0.7)
    graph.add_dim("mistake", range(graph.design.count_levels("true_class", "contrast")))
    log_clarity = graph.varying("log_clarity", "mistake", sd, mean=mean, internal=True)
    off_diagonal = graph.data("mistake_place", np.flatnonzero(~np.eye(graph.design.count_levels("answer"), dtype=bool)))
    clarity = pt.set_subtensor(pt.zeros_like(identity).ravel()[off_diagonal], pt.exp(log_clarity)).reshape(
        identity.shape
    )
    graph.report("typical_confusion", pt.special.softmax(-clarity, axis=-1), DIMS[1:])

    sd = graph.parameter("skill_sd", positive=True)
    skill = graph.varying("rater_skill", "rater", sd, mean=pt.constant(1.0, dtype="float64"), zero_sum="rater")
    sd = graph.parameter("preference_sd", positive=True)
    contrasts = graph.varying("preference_contrast", ("rater", "contrast"), sd, internal=True)[:, None, :]
    if has_rater_deviations:
        sd = graph.parameter("confusion_sd", positive=True)
        _sample_linearly(graph, sd)
        contrasts = contrasts + graph.varying("confusion_contrast", (*DIMS[:2], "contrast"), sd, internal=True)
    preference = convert_contrasts_to_logits(graph, contrasts)
    return (preference if has_rater_deviations else pt.specify_broadcastable(preference, 1)) - skill[
        :, None, None
    ] * clarity


def _sample_linearly(graph: Graph, sd: TensorVariable) -> None:
    """Sample `sd` through a softplus: its posterior often reaches 0, where the log scale mixes slowly."""
    if isinstance(graph.model.rvs_to_transforms.get(sd), LogTransform):
        x = graph.coordinates.blocks[sd.name].coordinates + 3
        log_softplus = pt.log(pt.softplus(x))
        graph.coordinates.set_unconstrained_value(sd, np.log(SD_UNIT) + log_softplus, -pt.softplus(-x) - log_softplus)


def _draw_unpooled_confusion(graph: Graph, identity: TensorVariable) -> TensorVariable:
    design, accuracy = graph.design, graph.priors["confusion_accuracy"]
    if isinstance(accuracy, Prior) or not 0 < accuracy < 1:
        raise ModelError(f"'confusion_accuracy' must be a number between 0 and 1, not {accuracy!r}.")
    weight = graph.parameter("confusion_weight", positive=True, internal=True)
    weights = weight * (accuracy * identity + (1 - accuracy) * (1 - identity) / (identity.shape[0] - 1))
    shape = (design.count_levels("rater"), design.count_levels("true_class"), design.count_levels("contrast"))
    return graph.draw("confusion", pm.Dirichlet, DIMS, free_shape=shape, a=weights)
