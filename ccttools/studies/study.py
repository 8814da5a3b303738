"""Recovery studies: simulate each design, fit each model, and compare the estimates with the true values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ccttools.data import Ratings
from ccttools.simulation.generating_model import GeneratingModel, Parameters
from ccttools.studies import recovery
from ccttools.studies.checkpoints import CheckpointDirectory, CheckpointStore
from ccttools.studies.figures import plot_study_measure
from ccttools.studies.fingerprints import compute_digest, compute_model_digest
from ccttools.studies.fitter import (
    CONVERGED,
    FAILED,
    NOT_CONVERGED,
    Candidate,
    Sampling,
    build_failure_row,
    require_candidate,
    resolve_candidate,
    summarize_failures,
)
from ccttools.studies.grid import Grid
from ccttools.studies.workers import Workers
from ccttools.utils.errors import DataError, ModelError, require_integer, require_probability
from ccttools.utils.formatting import PreformattedRepr

type FixedValues = Parameters | Sequence[Parameters]

RAW = "raw means"
COUNTS = {"converged": CONVERGED, "not_converged": NOT_CONVERGED, "failed": FAILED}
REPR_COLUMNS = ["method", "construct", "bias", "rmse", "coverage", "width", "reliability", "reliability_se", *COUNTS]


@dataclass(frozen=True, eq=False, repr=False)
class Study(PreformattedRepr):
    """The result of `run_study`.

    Attributes
    ----------
    designs : pandas.DataFrame
        A row per design.
    fits : pandas.DataFrame
        A row per design, replication and method.
    replications : pandas.DataFrame
        A row per design, replication, method, parameter and construct.
    seed : int
        The seed that reproduces the study.
    """

    designs: pd.DataFrame
    fits: pd.DataFrame
    replications: pd.DataFrame
    seed: int

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means over the replications that gave estimates, converged or not, with Monte Carlo errors in `_se`."""
        keys = ["design", "method"]
        groups = self.replications.groupby([*keys, "parameter", "construct"], sort=False)
        columns = {}
        for name in self.replications.columns.intersection(recovery.MEASURES):
            mean, error = groups[name].mean(), groups[name].sem()
            if name == "squared_error":
                name, mean, error = "rmse", np.sqrt(mean), error / (2 * np.sqrt(mean))
            columns[name], columns[f"{name}_se"] = mean, error
        fits = self.fits.assign(**{name: self.fits["status"] == status for name, status in COUNTS.items()})
        counts = fits.groupby(keys, sort=False).agg(
            replications=("status", "size"), **{name: (name, "sum") for name in COUNTS}, seconds=("seconds", "mean")
        )
        # A method that never gave an estimate keeps a row.
        measures = pd.DataFrame(columns).reset_index()
        table = self.designs.merge(counts.reset_index()).merge(measures, "left", keys)
        return table[[*self.designs, *measures.columns.drop("design"), *counts]]

    @property
    def main_parameter(self) -> str | None:
        """The parameter that the raw means also estimate."""
        rows = self.replications.sort_values("method", key=lambda method: method != RAW, kind="stable")
        return next(iter(rows["parameter"]), None)

    def plot(self, measure: str = "reliability", parameter: str | None = None, *, x: str | None = None) -> Figure:
        """Plot a measure against one design column, with a line per method and panels for the other columns.

        Parameters
        ----------
        measure : str, default "reliability"
            A column of `summary` that has a standard error.
        parameter : str, optional
            The default is `main_parameter`.
        x : str, optional
            The column of `designs` on the horizontal axis. The default is the last one that varies.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> study.plot("coverage", x="items")
        """
        return plot_study_measure(
            self.summary, self.designs, measure, parameter or self.main_parameter, x, self._failure_summary
        )

    def __repr__(self) -> str:
        summary, main = self.summary, self.main_parameter
        rows = summary[summary["parameter"].isna() | (summary["parameter"] == main)]
        varied = [name for name in self.designs if self.designs[name].nunique() > 1]
        failures = self.fits["message"][self.fits["status"] == FAILED].value_counts().head(3)
        lines = [
            f"Recovery of {main} in {self.fits['replication'].max()} replications per design, seed {self.seed}",
            rows[[*varied, *REPR_COLUMNS]].to_string(index=False, float_format="{:.3f}".format, na_rep=""),
            *(f"Failed {count} x: {message}" for message, count in failures.items()),
        ]
        return "\n".join(lines)

    @property
    def _failure_summary(self) -> str | None:
        return summarize_failures(self.fits["status"][self.fits["method"] != RAW])


def run_study(
    designs: Grid | Ratings | Mapping[Any, Ratings],
    model: Candidate,
    fit: Candidate | Mapping[str, Candidate] | None = None,
    *,
    parameters: FixedValues | Callable[[Ratings], FixedValues] = None,
    replications: int = 100,
    ci_prob: float = 0.9,
    change: float | None = None,
    seed: int | None = None,
    folder: CheckpointDirectory = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
    **sampling: Any,
) -> Study:
    """Simulate ratings from `model` for each design, fit them, and measure parameter recovery.

    Parameters
    ----------
    designs : Ratings, dict or Grid
        A design, a dict of designs by name, or the result of `design_grid`.
    model : Model or callable
        The data-generating model, or a function from a design to it.
    fit : Model, callable or dict, optional
        A model, a function from ratings to a model, or a dict of either by name. The default is `model`.
    parameters : dict, list of dict or callable, optional
        Fixed values as in `Model.simulate`; a list of such sets, from which each replication draws one; or a
        function from a design to either.
    replications : int, default 100
        The number of simulations per design.
    ci_prob : float, default 0.9
        The probability of the credible intervals.
    change : float, optional
        Also measure how often a difference of this size between two true scores is detected.
    seed : int, optional
        The default is the seed saved in `folder`, or else a random one.
    folder : path, optional
        A directory that stores each completed replication. The same call resumes from it.
    workers : int, optional
        The number of local processes, by default one per core.
    client : dask.distributed.Client, optional
        Run on this cluster instead of in local processes.
    progress : bool, default True
        Whether to show a progress bar.
    **sampling
        `method`, `draws`, `tune`, `chains`, `target_accept` and `family`, as in `Model.fit`.

    Returns
    -------
    Study

    Examples
    --------
    >>> designs = cct.design_grid(subjects=60, items=[4, 8], raters=6, raters_per_subject=[2, 4])
    >>> study = cct.run_study(designs, cct.extended_ltrm(), replications=20, seed=1)
    >>> study.summary
    """
    grid, settings, pool = Grid.from_designs(designs), Sampling.from_options(sampling), Workers(workers, client)
    candidates = dict(fit) if isinstance(fit, Mapping) else {"model": model if fit is None else fit}
    _validate_arguments(grid, model, candidates, ci_prob, change)
    numbers = range(1, require_integer("replications", replications, 1) + 1)
    generators, examples = [], []
    for label, design in zip(grid.table["design"], grid.designs, strict=True):
        try:
            fixed_values = parameters(design) if callable(parameters) else parameters
            generators.append(
                GeneratingModel(
                    design,
                    resolve_candidate(model, design),
                    fixed_values if isinstance(fixed_values, Sequence) else [fixed_values],
                )
            )
            examples.append(generators[-1].simulate_ratings(np.random.default_rng(0)).ratings)
        except (DataError, ModelError) as error:
            raise type(error)(f"In design {label}: {error}") from error

    def describe_settings() -> dict[str, Any]:
        return {
            "kind": "study",
            "designs": compute_digest([grid.table, grid.designs]),
            "model": compute_digest(
                [
                    [compute_model_digest(generator.model, example), example]
                    for generator, example in zip(generators, examples, strict=True)
                ]
            ),
            "parameters": compute_digest([generator.parameters for generator in generators]),
            "fit": {
                name: compute_digest([compute_model_digest(candidate, example) for example in examples])
                for name, candidate in candidates.items()
            },
            **{"ci_prob": ci_prob, "change": change, **vars(settings)},
        }

    store = CheckpointStore(folder, seed, describe_settings)
    runs = [partial(_run_replication, generator, candidates, settings, ci_prob, change) for generator in generators]
    tasks = {(index, number): run for number in numbers for index, run in enumerate(runs, start=1)}
    results = sorted(store.run_replications(tasks, pool, "Replicating", progress).items())

    def build_table(part: str, *columns: str) -> pd.DataFrame:
        labels = grid.table["design"].tolist()
        rows = [
            {"design": labels[d - 1], "replication": r, **row} for (d, r), result in results for row in result[part]
        ]
        return pd.DataFrame(rows, columns=["design", "replication", "method", *columns])

    measures = [name for name in recovery.MEASURES if name != "change_detected" or change is not None]
    recovered = build_table("recovery", "parameter", "construct", *measures).astype(dict.fromkeys(measures, float))
    return Study(grid.table, build_table("fits", "status", "message", "seconds"), recovered, store.seed)


def _validate_arguments(
    grid: Grid, model: Candidate, candidates: dict[str, Candidate], ci_prob: Any, change: Any
) -> None:
    for candidate in (model, *candidates.values()):
        require_candidate(candidate)
    if RAW in candidates or not all(isinstance(name, str) for name in candidates):
        raise ModelError(f"Name each model in fit= by some text other than {RAW!r}.")
    if conflicts := set(grid.table) & {
        *REPR_COLUMNS,
        *recovery.MEASURES,
        "parameter",
        "replications",
        "seconds",
        "status",
    }:
        raise DataError(f"A study's table has its own column {conflicts.pop()!r}; give the grid's option another name.")
    require_probability("ci_prob", ci_prob)
    if change is not None and (not isinstance(change, Real) or not 0 < float(change) < np.inf):
        raise ModelError(f"change must be a positive number in the unit of the scores, not {change!r}.")


def _run_replication(
    generator: GeneratingModel,
    candidates: dict[str, Candidate],
    sampling: Sampling,
    ci_prob: float,
    change: float | None,
    rng: np.random.Generator,
    cores: int,
) -> dict[str, Any]:
    """Run one replication. All methods get the same ratings and seed, so no result depends on the other methods."""
    try:
        simulation = generator.simulate_ratings(rng)
    except ModelError as error:
        return {"fits": [{"method": name, **build_failure_row(error)} for name in (*candidates, RAW)], "recovery": []}
    seed, fits, rows = int(rng.integers(2**31)), [], []
    for name, candidate in candidates.items():
        fit, outcome = sampling.try_fit(candidate, simulation.ratings, seed, cores)
        fits.append({"method": name, **outcome})
        if fit is not None:
            rows += [
                {"method": name, **row}
                for row in recovery.measure_fit_recovery(fit, simulation.parameters, ci_prob, change)
            ]
    fits.append({"method": RAW, "status": CONVERGED, "message": "", "seconds": 0.0})
    rows += [
        {"method": RAW, **row}
        for row in recovery.measure_raw_mean_recovery(generator.build_specification(None), simulation)
    ]
    return {"fits": fits, "recovery": rows}
