"""The raters of the General Condorcet Model, who either know an answer or guess it."""

from collections.abc import Mapping
from typing import ClassVar

import pytensor.tensor as pt

from ccttools.components.common.class_axes import convert_contrasts_to_logits
from ccttools.components.common.effects import Effects
from ccttools.graph.component import RaterEffect
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term


class Knowledge(RaterEffect):
    """Each rater's probability of knowing the answer to an item of difficulty 1, `rater_competence`.

    It requires the `Condorcet` response. The log odds are normal across raters.

    Parameters
    ----------
    effects : str, optional
        Formula of rater covariates for the mean log odds.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `competence_mean`, `competence_sd` and, with `effects`, `rater_competence_effect`.

    Examples
    --------
    >>> model = cct.Model(cct.Classes(), None, [cct.Knowledge()], response=cct.Condorcet())
    """

    effects: str | None = None
    suits: ClassVar[tuple[str, ...]] = ("condorcet",)

    @property
    def _effects(self) -> Effects:
        return Effects("rater_competence", "rater", self.effects)

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        priors = {"competence_mean": Prior("Normal", mu=0, sigma=1), "competence_sd": Prior("HalfNormal", sigma=1)}
        return priors | self._effects.build_priors(sigma=1)

    def describe(self, traits: frozenset[str]) -> list[str]:
        return ["logit rater_competence[rater] ~ Normal(competence_mean, competence_sd)", *self._effects.describe()]

    def build(self, graph: Graph) -> Term:
        mean, effects = graph.parameter("competence_mean"), self._effects.build_mean(graph, centred=True)
        sd = graph.parameter("competence_sd", positive=True)
        mean = mean if effects is None else mean + effects
        log_odds = graph.varying("logit_rater_competence", "rater", sd, mean=mean, internal=True)
        graph.report("rater_competence", pt.sigmoid(log_odds), "rater")
        return Term("precision", pt.exp(log_odds), "rater")


class Guessing(RaterEffect):
    """Each rater's probability of each answer when guessing, `rater_guess`.

    It requires the `Condorcet` response. Without this component, guesses are uniform.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is `guess_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Classes(), None, [cct.Knowledge(), cct.Guessing()], response=cct.Condorcet())
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {"guess_sd": Prior("HalfNormal", sigma=1)}
    suits: ClassVar[tuple[str, ...]] = ("condorcet",)

    def describe(self, traits: frozenset[str]) -> list[str]:
        return ["rater_guess[rater] = softmax(Normal(0, guess_sd)), a probability for each answer"]

    def build(self, graph: Graph) -> Term:
        sd = graph.parameter("guess_sd", positive=True)
        contrasts = graph.varying("guess_contrast", ("rater", "contrast"), sd, internal=True)
        guess = pt.special.softmax(convert_contrasts_to_logits(graph, contrasts), axis=-1)
        return Term("guess", graph.report("rater_guess", guess, ("rater", "answer")), "rater")
