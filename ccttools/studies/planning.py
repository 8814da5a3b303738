"""Sample size planning for raters, items and subjects, by simulating and fitting each design."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ccttools.api.facades import Fit, Model
from ccttools.api.selection.default import default_model
from ccttools.data import Ratings
from ccttools.plots.figure import RED
from ccttools.posterior.metadata import ConvergenceWarning
from ccttools.simulation.generating_model import Parameters
from ccttools.studies.fitter import Candidate
from ccttools.studies.grid import Grid, design_grid
from ccttools.studies.population import Population
from ccttools.studies.study import COUNTS, RAW, Study, run_study
from ccttools.utils.errors import ModelError, require_integer
from ccttools.utils.formatting import PreformattedRepr

type Counts = int | Sequence[int]

MARGIN = 2  # Monte Carlo SEs by which a design must exceed a target
MEASURES = {"reliability": "reliability", "power": "change_detected"}


@dataclass(frozen=True, eq=False, repr=False)
class Plan(PreformattedRepr):
    """The result of `plan`.

    Attributes
    ----------
    study : Study
        The recovery study of the candidate designs.
    targets : dict of str to float
        The requested `reliability`, `power` or both.
    """

    study: Study
    targets: dict[str, float]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per design, in ascending order of `ratings`. Each measure is the minimum over constructs."""
        summary, table = self.study.summary, self.study.designs.set_index("design")
        model, scores = summary[summary["method"] != RAW], summary[summary["parameter"] == "score"]
        available = {name: (measure, "model") for name, measure in MEASURES.items() if measure in summary}
        for name, (measure, method) in (available | {"raw_reliability": ("reliability", RAW)}).items():
            rows = scores[scores["method"] == method].sort_values(measure, na_position="first")
            worst = rows.drop_duplicates("design").set_index("design")
            table = table.assign(**{name: worst[measure], f"{name}_se": worst[f"{measure}_se"]})
        table = table.join(model.groupby("design")[list(COUNTS)].first())
        table["enough"] = table["failed"] == 0
        for name, target in self.targets.items():
            table["enough"] &= table[name] - MARGIN * table[f"{name}_se"] >= target
        return table.sort_values(["ratings", "reliability"], ascending=[True, False], ignore_index=True)

    @property
    def best(self) -> pd.Series | None:
        """The row of `table` with the fewest ratings among those that meet the targets (`enough`), or None."""
        sufficient = self.table[self.table["enough"]]
        return sufficient.iloc[0] if len(sufficient) else None

    def plot(self, measure: str | None = None, *, x: str | None = None) -> Figure:
        """Plot a measure by design, with its target as a dashed line.

        Parameters
        ----------
        measure : {"reliability", "power"}, optional
            The default is the first of `targets`.
        x : str, optional
            The design column on the horizontal axis. The default is the last one that varies.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> result.plot("reliability", x="items")
        """
        measure = measure or next(iter(self.targets))
        figure = self.study.plot(MEASURES.get(measure, measure), "score", x=x)
        for axes in figure.axes if measure in self.targets else ():
            axes.axhline(self.targets[measure], color=RED, ls="--", lw=0.8)
        return figure

    def __repr__(self) -> str:
        goal, best = " and ".join(f"{name} {target:g}" for name, target in self.targets.items()), self.best
        if best is None:
            conclusion = f"None of these designs is shown to reach {goal}. Try larger ones, or more replications."
        else:
            sizes = (f"{name}={best[name]}" for name in self.study.designs.columns.drop(["design", "ratings"]))
            conclusion = f"The smallest of these designs to reach {goal}: {', '.join(sizes)}."
        return f"{conclusion}\n{self.table.to_string(index=False, float_format='{:.3f}'.format, na_rep='')}"


def plan(
    source: Fit | Model,
    *,
    subjects: Counts,
    items: Counts,
    raters: Counts | None = None,
    raters_per_subject: Counts = 1,
    reliability: float | None = None,
    power: float | None = None,
    change: float | None = None,
    parameters: Parameters = None,
    categories: int | None = None,
    fit: Candidate | None = None,
    replications: int = 20,
    **options: Any,
) -> Plan:
    """Find the designs whose scores reach a target `reliability`, or a target `power` to detect a `change`.

    Parameters
    ----------
    source : Fit or Model
        The fit of a pilot study, or a model whose `parameters` are specified.
    subjects, items : int or sequence of int
        A count, or the counts to try. `items` is per construct.
    raters : int or sequence of int, optional
        The total number of raters.
    raters_per_subject : int or sequence of int, default 1
        A value above 1 requires `raters`.
    reliability : float, optional
        The target squared correlation between estimated and true scores.
    power : float, optional
        The target probability that the interval for a subject's change lies above 0. It requires `change`.
    change : float, optional
        The true increase in a subject's score, in the unit of the scores.
    parameters : dict, optional
        Fixed parameter values, as in `Model.simulate`. They override those of a pilot fit.
    categories : int, optional
        The number of categories, 5 by default. A pilot fit determines it.
    fit : callable, optional
        A function from ratings to the model that will score them. The default is `default_model`.
    replications : int, default 20
        The number of simulations per design, at least 2.
    **options
        Passed to `run_study`, such as `seed`, `folder`, `client` and `draws`.

    Returns
    -------
    Plan

    Examples
    --------
    >>> result = cct.plan(pilot, subjects=60, raters=8, items=[3, 6], raters_per_subject=[2, 3], reliability=0.8)
    >>> result.best
    """
    targets = {name: value for name, value in {"reliability": reliability, "power": power}.items() if value is not None}
    _validate_arguments(source, targets, change, categories)
    require_integer("replications", replications, 2)
    population = Population.from_source(source, parameters)
    sizes = {"subjects": subjects, "raters": raters, "items": items, "raters_per_subject": raters_per_subject}
    axes = {name: _parse_counts(name, counts) for name, counts in sizes.items() if counts is not None}
    if (
        isinstance(source, Fit)
        and max(axes["raters_per_subject"]) > 1
        and not source.design.has_repeats("subject", "item")
    ):
        warnings.warn(
            "No subject in the pilot is rated twice on an item, so it cannot show what a second rater adds. The plan "
            "counts all that is peculiar to an item as the rater's noise, and may promise too much.",
            stacklevel=2,
        )
    grid = design_grid(
        partial(population.build_design, raters=None, categories=5 if categories is None else categories), **axes
    )
    study = run_study(
        Grid(grid.table.assign(ratings=[len(design) for design in grid.designs]), grid.designs),
        population.build_generator,
        {"model": fit or partial(_build_default_model, Population(population.model, population.items, []))},
        parameters=population.expand_parameters,
        replications=replications,
        change=change,
        **options,
    )
    return Plan(study, targets)


def _build_default_model(population: Population, ratings: Ratings) -> Model:
    return default_model(ratings, population.build_factors(ratings))


def _parse_counts(name: str, counts: Any) -> list[int]:
    return [require_integer(name, count, 1) for count in (counts if pd.api.types.is_list_like(counts) else [counts])]


def _validate_arguments(source: Any, targets: dict[str, float], change: float | None, categories: int | None) -> None:
    if not targets:
        raise ModelError("Say what is wanted: reliability=, or power= with change=.")
    for name, target in targets.items():
        if not isinstance(target, Real) or not 0 < target < 1:
            raise ModelError(f"{name} must lie between 0 and 1, such as 0.8, not {target!r}.")
    if "power" in targets and change is None:
        raise ModelError("power= needs change=, the size of the change in the unit of the scores.")
    if isinstance(source, Fit) and categories is not None:
        raise ModelError("A pilot's thresholds belong to its own scale, so categories= cannot be changed.")
    if isinstance(source, Fit) and not source.converged:
        warnings.warn(f"The plan rests on this pilot fit: {source.record.verdict}", ConvergenceWarning, stacklevel=3)
