"""A column of subjects or visits that is regressed on the scores, in the same posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable

from ccttools.components.common.effects import Effects
from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.outcomes.coding import (
    MAX_LEVELS,
    OUTCOME_UNIT,
    Coding,
    Level,
    infer_levels,
    read_outcome,
    validate_numbers,
)
from ccttools.components.outcomes.families import FAMILIES, Family
from ccttools.data.cells import ensure_list
from ccttools.data.table import normalize_column_name
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.regression import OutcomeLikelihood, Regression
from ccttools.graph.specification import ModelSpecification
from ccttools.utils.errors import ModelError, is_real_number, require_choice


class Outcome(Component):
    """A column of subjects, or of visits, regressed on the scores: intercept + slope @ score + effects.

    The regression is part of the posterior, so the scores' measurement error does not attenuate its slopes. Subjects
    whose outcome is missing contribute their ratings only.

    Parameters
    ----------
    column : str
        The column that holds the outcome. It is also the prefix of the parameters, as in ``readmitted_slope``.
    family : {"bernoulli", "normal", "ordinal", "poisson"}, default "bernoulli"
        The distribution of the outcome. The links are logit, identity, cumulative logit and log.
    effects : str, optional
        Formula for further predictors.
    levels : sequence of str or float, optional
        The values of a Bernoulli or ordinal outcome, from lowest to highest. By default they are 0 and 1, False and
        True, or no and yes; for an ordinal outcome, the numbers that occur.
    standardize : bool, default True
        Whether the priors of a normal outcome refer to its z-scores. Estimates are in its own unit either way.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only.

    Examples
    --------
    >>> model = cct.default_model(ratings).replace(outcomes=[cct.Outcome("readmitted", effects="age")])
    >>> model.fit(ratings, seed=1).predict_outcome("readmitted")
    """

    column: str
    family: str = "bernoulli"
    effects: str | None = None
    levels: Sequence[Level] = ()
    standardize: bool = True
    is_identified_by_anchors: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or not self.column or {"/", ":"} & set(self.column):
            raise ModelError(f"An outcome's column must be a name without '/' or ':', not {self.column!r}.")
        require_choice("family", self.family, tuple(FAMILIES))
        require_choice("standardize", self.standardize, (True, False))
        levels = [level.item() if isinstance(level, np.generic) else level for level in ensure_list(self.levels)]
        object.__setattr__(self, "levels", tuple(x if is_real_number(x) else str(x) for x in levels))
        if self.levels and not FAMILIES[self.family].is_categorical:
            raise ModelError(f"levels= applies to family='bernoulli' or 'ordinal', not {self.family!r}.")
        if self.levels:
            self._validate_levels(self.levels)
        super().__post_init__()

    @property
    def _effects(self) -> Effects:
        return Effects(self.column, "subject", self.effects)

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        priors = {f"{self.column}_{suffix}": prior for suffix, prior in FAMILIES[self.family].priors.items()}
        return priors | self._effects.build_priors(sigma=1 if self.family == "poisson" else 2.5)

    def traits(self) -> set[str]:
        return {Capability.OUTCOME}

    def describe(self, traits: frozenset[str]) -> list[str]:
        name = self.column
        predictor = f"{name}_intercept + {name}_slope . score{' + effects' * bool(self.effects)}"
        lines = [FAMILIES[self.family].equation.format(name, predictor), *self._effects.describe()]
        return lines + [f"the priors refer to z-scores of {name}"] * (self.family == "normal" and self.standardize)

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if Capability.LOADINGS not in traits:
            return f"{self.column!r} is regressed on scores, so it has no meaning without cct.Factors as the truth"
        if reason := self._check_slope_prior(traits):
            return reason
        values = read_outcome(design, self.column)
        if values.nunique() < 2:
            return f"{self.column!r} must have at least 2 distinct values, but has {values.nunique()}"
        by_subject = values.groupby(design.subject_of_scoring_unit)
        if by_subject.count().max() > 1 and by_subject.nunique().max() == 1:
            return (
                f"{self.column!r} repeats one value over each subject's visits, which would count it several times. "
                "Keep it on the visit whose scores predict it, and leave it empty on the others"
            )
        self.read_values(design)
        return None

    def choose_coding(self, design: Design) -> Coding:
        """Return the coding of the fitted values."""
        return Coding(**design.choose(f"outcome {self.column}", lambda: asdict(self._infer_coding(design))))

    def read_values(self, design: Design) -> np.ndarray:
        """Return the encoded outcome of each scoring unit, or NaN."""
        return self.choose_coding(design).encode_values(read_outcome(design, self.column))

    def build(self, graph: Graph) -> None:
        design, name, coding = graph.design, self.column, self.choose_coding(graph.design)
        if name in {
            *graph.model.named_vars,
            *graph.model.coords,
            *design.indexed_dims,
            *design.get_levels("construct"),
        }:
            raise ModelError(f"Outcome {name!r} has the name of a variable, dim or construct. Rename the column.")
        family = FAMILIES[self.family](graph, name, coding)
        intercept, slope = family.add_parameter("intercept"), self._add_slope(graph, family)
        score = graph.offers["score"]
        if origin := graph.variables.get("construct_mean"):  # so that the intercept does not depend on the origin
            score = score - origin.value
        predictor = intercept + (score * slope).sum(1)
        effects = replace(self._effects, unit=design.scoring_unit, scale=coding.sd).build_mean(graph)
        graph.regressions[name] = Regression(
            predictor if effects is None else predictor + effects,
            slope,
            family.auxiliary,
            family.build_distribution,
            family.build_mean,
        )
        _reject_outcomes_as_covariates(graph)
        if design.category is not None and not graph.population:
            values = self.read_values(design)
            if self.family == "poisson":
                graph.coordinates.set_initial_value(intercept, np.log(np.nanmean(values)))
            self._add_observed_variable(graph, values, family.dtype)

    def _add_slope(self, graph: Graph, family: Family) -> TensorVariable:
        slope = family.add_parameter("slope", "construct")
        names = [name for name in (f"{self.column}_slope_standardized", slope.name) if name in graph.variables]
        # A fixed slope changes with the identification too, so predictions must read it from the draws.
        source = graph.declare_variable(names[0], used_in_prediction=True)
        if (construct_sd := graph.offers["construct_sd"]) is not None:
            graph.coordinates.rescale_variable(source, 1 / construct_sd)
        declare_rescaling(graph, *names, per_score_unit=True)
        graph.declare_effect(slope.name, on=self.column)
        return slope

    def _add_observed_variable(self, graph: Graph, values: np.ndarray, dtype: str) -> None:
        name, regression = self.column, graph.regressions[self.column]
        indices = np.flatnonzero(~np.isnan(values))
        distribution = regression.build_distribution(regression.predictor[graph.data(f"{name}_unit_index", indices)])
        observed = graph.data(f"{name}_observed", values[indices].astype(dtype))
        graph.model.register_rv(distribution, name, observed=observed)
        graph.likelihoods[name] = OutcomeLikelihood(name, graph.model)

    def _infer_coding(self, design: Design) -> Coding:
        values = read_outcome(design, self.column)
        if FAMILIES[self.family].is_categorical:
            levels = list(self.levels) or infer_levels(values, self.family == "bernoulli")
            self._validate_levels(levels)
            return Coding(levels)
        validate_numbers(values, are_counts=self.family == "poisson")
        if self.family == "normal" and self.standardize:
            return Coding([], float(values.mean()), float(values.std(ddof=0)))
        return Coding([])

    def _validate_levels(self, levels: Sequence[Level]) -> None:
        minimum, maximum = (2, 2) if self.family == "bernoulli" else (3, MAX_LEVELS)
        if not pd.Index(levels).is_unique or not minimum <= len(levels) <= maximum:
            raise ModelError(
                f"Outcome {self.column!r} has {len(levels)} levels, of which {len(set(levels))} are distinct. "
                f"family='bernoulli' takes 2 distinct levels, and family='ordinal' 3 to {MAX_LEVELS}."
            )

    def _check_slope_prior(self, traits: frozenset[str]) -> str | None:
        """Return why aligning the draws would change the prior of the slopes, or None if it would not."""
        name = f"{self.column}_slope"
        prior = self.collect_priors()[name]
        if Capability.EXPLORATORY in traits and not (prior.is_spherical if isinstance(prior, Prior) else prior == 0):
            return f"constructs are rotated, so the prior for {name!r} must be one Normal with mu=0, not {prior!r}"
        if Capability.FREE_SIGNS in traits and not (prior.is_symmetric if isinstance(prior, Prior) else prior == 0):
            return (
                f"standardized scores are free in sign, so the prior for {name!r} must be symmetric about 0, not "
                f"{prior!r}. For a signed prior use identify='positive' or 'marker'"
            )
        return None


def list_outcomes(model: ModelSpecification) -> list[Outcome]:
    return [component for component in model.components if isinstance(component, Outcome)]


def _reject_outcomes_as_covariates(graph: Graph) -> None:
    covariates = {normalize_column_name(c) for unit, term in graph.design.uses if unit != OUTCOME_UNIT for c in term}
    for name in graph.regressions:
        if normalize_column_name(name) in covariates:
            raise ModelError(f"Column {name!r} is an outcome, so it cannot also be a covariate of the model.")
