"""Simulation-based calibration (Talts et al. 2018)."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.figure import Figure

from ccttools.api.facades import Model
from ccttools.components.outcomes.outcome import list_outcomes
from ccttools.data import Ratings
from ccttools.graph.capability import Capability
from ccttools.graph.specification import build_validated_design
from ccttools.simulation.simulation import Simulation
from ccttools.studies.checkpoints import CheckpointDirectory, CheckpointStore
from ccttools.studies.figures import plot_rank_ecdfs
from ccttools.studies.fingerprints import compute_digest, compute_model_digest
from ccttools.studies.fitter import (
    FAILED,
    Candidate,
    Sampling,
    require_candidate,
    resolve_candidate,
    summarize_failures,
)
from ccttools.studies.ranks import compute_ranks, matches_halo_keys
from ccttools.studies.workers import Workers
from ccttools.utils.errors import DataError, ModelError, require_integer
from ccttools.utils.formatting import PreformattedRepr

FALSE_ALARM_RATE = 0.01  # the probability that a correct model fails, over all test quantities
MIN_REPLICATIONS, MAX_SIMULATIONS = 20, 300


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(PreformattedRepr):
    """The result of `calibrate`.

    Attributes
    ----------
    ranks : pandas.DataFrame
        The normalized rank of the true value, with a row per replication and a column per test quantity.
    fits : pandas.DataFrame
        A row per replication, with the status of its fit.
    seed : int
        The seed that reproduces the calibration.
    """

    ranks: pd.DataFrame
    fits: pd.DataFrame
    seed: int

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per test quantity, in ascending order of `p`. `p_adjusted` applies Holm's correction."""
        rank_values = self.ranks.to_numpy().T
        table = pd.DataFrame(
            {
                "quantity": self.ranks.columns,
                "replications": np.isfinite(rank_values).sum(1),
                "mean_rank": np.nanmean(rank_values, axis=1),
                "coverage": (np.abs(rank_values - 0.5) < 0.45).sum(1) / np.isfinite(rank_values).sum(1),
                "p": np.array(
                    [array_stats.uniformity_test(row[np.isfinite(row)])[0] for row in rank_values], dtype=float
                ),
            }
        ).sort_values("p", kind="stable", ignore_index=True)
        adjusted = (table["p"] * np.arange(len(table), 0, -1)).cummax().clip(upper=1)
        return table.assign(p_adjusted=adjusted, passed=adjusted >= FALSE_ALARM_RATE)

    @property
    def passed(self) -> bool:
        """Whether no fit failed and no test quantity's ranks deviate from the uniform distribution."""
        return bool(len(self.summary) and self.summary["passed"].all() and (self.fits["status"] != FAILED).all())

    def plot(self, quantities: list[str] | None = None) -> Figure:
        """Plot the difference between the ECDF of the ranks and the uniform CDF.

        Parameters
        ----------
        quantities : list of str, optional
            Columns of `ranks`. The default is the twelve with the lowest p-values.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> result.plot(["log_likelihood"])
        """
        return plot_rank_ecdfs(self.ranks, self.summary, quantities, summarize_failures(self.fits["status"]))

    def __repr__(self) -> str:
        summary, fits = self.summary, self.fits
        lines = [
            f"Calibration {'passed' if self.passed else 'FAILED'}: {(~summary['passed']).sum()} of {len(summary)} "
            f"test quantities depart from uniform in {len(fits)} replications, seed {self.seed}.",
            f"{summarize_failures(fits['status']) or 'All fits converged'}.",
            f"Simulations drawn again: {fits['refused'].sum()} that the model refused, "
            f"{fits['keyed_otherwise'].sum()} whose halo it would turn another way.",
            summary.head(5).to_string(index=False, float_format="{:.3g}".format),
        ]
        return "\n".join(lines)


def calibrate(
    design: Ratings,
    model: Candidate,
    fit: Candidate | None = None,
    *,
    replications: int = 200,
    seed: int | None = None,
    folder: CheckpointDirectory = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
    **sampling: Any,
) -> Calibration:
    """Test by simulation-based calibration whether fits give the posterior that the model implies.

    Each replication draws parameters from the priors, simulates and fits ratings, and ranks the true values among
    the posterior draws.

    Parameters
    ----------
    design : Ratings
        The rows, scales and covariates to simulate ratings for.
    model : Model or callable
        The data-generating model, or a function from the design to it.
    fit : Model or callable, optional
        The model to fit, or a function from ratings to it. The default is `model`.
    replications : int, default 200
        At least 20.
    seed, folder, workers, client, progress, **sampling
        As in `run_study`.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> result = cct.calibrate(cct.complete_design(1, 12, 6), cct.ltrm(), replications=200, seed=1)
    >>> result.passed
    """
    build_validated_design(design)
    fit = model if fit is None else fit
    for candidate in (model, fit):
        require_candidate(candidate)
    require_integer("replications", replications, MIN_REPLICATIONS)
    settings, pool = Sampling.from_options(sampling), Workers(workers, client)
    generator = resolve_candidate(model, design)
    for outcome in list_outcomes(generator):
        if (outcome.family == "normal" and outcome.standardize) or (outcome.family == "ordinal" and not outcome.levels):
            setting = "standardize=False" if outcome.family == "normal" else "levels="
            raise ModelError(
                f"Calibration needs priors that ignore the data; give Outcome {outcome.column!r} {setting}."
            )
    example = _simulate_valid_ratings(generator, fit, design, np.random.default_rng(0))[0].ratings

    def describe_settings() -> dict[str, Any]:
        models = {"model": compute_model_digest(generator, example), "fit": compute_model_digest(fit, example)}
        return {"kind": "calibration", "design": compute_digest(design), **models, **vars(settings)}

    store, run = (
        CheckpointStore(folder, seed, describe_settings),
        partial(_run_replication, generator, fit, design, settings),
    )
    results = store.run_replications(
        {(1, k + 1): run for k in range(replications)}, pool, "Calibrating", progress
    ).values()
    numbers = pd.RangeIndex(1, replications + 1, name="replication")
    fits = pd.DataFrame([result["fit"] for result in results], numbers).reset_index()
    return Calibration(pd.DataFrame([result["ranks"] for result in results], numbers), fits, store.seed)


def _run_replication(
    generator: Model, candidate: Candidate, design: Ratings, sampling: Sampling, rng: np.random.Generator, cores: int
) -> dict[str, Any]:
    simulation, rejection_counts = _simulate_valid_ratings(generator, candidate, design, rng)
    fit, outcome = sampling.try_fit(candidate, simulation.ratings, int(rng.integers(2**31)), cores)
    return {
        "fit": outcome | rejection_counts,
        "ranks": {} if fit is None else compute_ranks(fit, simulation.parameters, rng),
    }


def _simulate_valid_ratings(
    generator: Model, candidate: Candidate, design: Ratings, rng: np.random.Generator
) -> tuple[Simulation, dict[str, int]]:
    """Simulate until `candidate` accepts the ratings. Return the simulation and the rejection counts by cause.

    A validation error depends only on the ratings, so resampling leaves the ranks uniform.
    """
    rejection_counts, reason = {"refused": 0, "keyed_otherwise": 0}, "The ratings never show which way all items point."
    for _ in range(MAX_SIMULATIONS):
        simulation = generator.simulate(design, seed=int(rng.integers(2**31)))
        try:
            model = resolve_candidate(candidate, simulation.ratings)
            fitted = model.build_design(simulation.ratings)
        except (DataError, ModelError) as error:
            rejection_counts["refused"], reason = rejection_counts["refused"] + 1, str(error)
            continue
        if Capability.HALO not in model.traits or "loading" not in simulation.parameters:
            return simulation, rejection_counts
        if matches_halo_keys(simulation.parameters["loading"].values, model.build_graph(fitted).design):
            return simulation, rejection_counts
        rejection_counts["keyed_otherwise"] += 1
    raise ModelError(f"None of {MAX_SIMULATIONS} simulations from the priors could be used. {reason}")
