"""Optional ArviZ groups of `fit.idata`. Groups with a value per rating and draw are thinned."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from ccttools.checks.extra_factors import compute_extra_log_likelihood
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.checks.sensitivity import compute_log_priors
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.graph.extra_factors import require_forward_sampling
from ccttools.graph.labelling import build_labelled_dataset
from ccttools.graph.ratings_likelihood import create_ratings_likelihood
from ccttools.graph.response import OBSERVATION, OBSERVED, PYMC_LIKELIHOOD
from ccttools.posterior.arviz_layout import build_tree, convert_labels, get_groups
from ccttools.posterior.distributions import build_predictive
from ccttools.posterior.draws import Samples, get_complete_draws, get_full_group
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.posterior.reidentify import REEXPRESSED_NOTE_PREFIX
from ccttools.utils.errors import ModelError, require_choice, require_integer

GROUPS = ("posterior_predictive", "log_likelihood", "log_prior", "prior", "prior_predictive", "constant_data")
RATINGS_TIMES_DRAWS, MIN_DRAWS, MAX_DRAWS, PRIOR_DRAWS = 20_000_000, 400, 4000, 500


def add_arviz_groups(fit: Posterior, names: Sequence[str], draws: int | None = None) -> xr.DataTree:
    """Add the groups in `names` to `fit.idata`, and return it.

    `draws` is the maximum over all chains. Ratings are category indices from 0, after reverse coding.
    """
    fit.require_subjects()
    if not names:
        raise ModelError(f"Name the groups to add: any of {', '.join(map(repr, GROUPS))}.")
    for name in names:
        require_choice("A group", name, GROUPS)
    if {"prior", "log_prior"} & set(names) and any(
        note.startswith(REEXPRESSED_NOTE_PREFIX) for note in fit.record.notes
    ):
        raise ModelError(
            "'prior' and 'log_prior' need the priors that were sampled. Extend the fit before reidentify()."
        )
    groups = get_groups(fit.idata)
    if draws is not None:
        max_draws = require_integer("draws", draws, 1)
    elif "log_likelihood" in groups and "log_likelihood" not in names:
        max_draws = groups["log_likelihood"].sizes["chain"] * groups["log_likelihood"].sizes["draw"]
    else:
        max_draws = max(RATINGS_TIMES_DRAWS // len(fit.design), MIN_DRAWS)
    samples, rng = thin_chains(fit, max_draws), np.random.default_rng(fit.record.seed)
    dtype = np.float64 if fit.ratings.is_continuous else np.int32
    if "log_likelihood" in names:
        groups["log_likelihood"] = compute_log_likelihood_group(fit, samples).assign(
            compute_extra_log_likelihood(fit, samples)
        )
    if "posterior_predictive" in names:
        replicates = (
            distribution.sample_replicate(rng) for distribution in PredictiveEvaluator(fit).iterate_fitted(samples)
        )
        groups["posterior_predictive"] = _build_group(fit, replicates, samples.chain, samples.draw, dtype)
    if "log_prior" in names or ("log_prior" in groups and "log_likelihood" in names):
        groups["log_prior"] = _compute_log_prior(fit).sel(
            draw=groups.get("log_likelihood", groups["posterior"])["draw"]
        )
    if {"prior", "prior_predictive"} & set(names):
        groups |= _sample_prior(fit, names, min(max_draws, PRIOR_DRAWS) if draws is None else max_draws, dtype)
    fit.idata.children = {name: node.copy() for name, node in build_tree(groups, fit.ratings).children.items()}
    return fit.idata


def _compute_log_prior(fit: Posterior) -> xr.Dataset:
    """Return the log density of each top-level prior, as in the `prior_sensitivity` check."""
    coords = {dim: get_full_group(fit.idata)[dim].values for dim in ("chain", "draw")}
    densities = compute_log_priors(fit, fit.model.build_graph(Design.from_ratings(fit.ratings, fit.record.choices)))
    shape = [values.size for values in coords.values()]
    return xr.Dataset({name: (tuple(coords), values.reshape(shape)) for name, values in densities.items()}, coords)


def _sample_prior(fit: Posterior, names: Sequence[str], draw_count: int, dtype: type) -> dict[str, xr.Dataset]:
    """Return those of "prior" and "prior_predictive" that are in `names`. Equal `draw_count`s give joint draws."""
    # Without ratings, the graph draws latent classes instead of conditioning on them.
    graph = fit.model.build_graph(replace(Design.from_ratings(fit.ratings, fit.record.choices), category=None))
    require_forward_sampling(graph, graph.model.free_RVs)
    rng = np.random.default_rng(fit.record.seed)
    outputs = [fit.model.response.forecast(graph), *(variable.value for variable in graph.variables.values())]
    sample_prior = build_uncompiled_function([], outputs, int(rng.integers(2**31)))
    values: dict[str, np.ndarray] = {}
    replicates: list[np.ndarray] = []
    for draw in range(draw_count):
        predictive_values, *parameters = sample_prior()
        if "prior_predictive" in names:
            replicates.append(
                build_predictive(fit.model, fit.design, predictive_values).sample_replicate(rng).astype(dtype)
            )
        for name, value in zip(graph.variables, parameters, strict=True) if "prior" in names else ():
            if name not in values:
                values[name] = np.empty((1, draw_count, *np.shape(value)))
            values[name][0, draw] = value
    groups = {"prior": build_labelled_dataset(graph, values, ("chain", "draw"))} if values else {}
    if replicates:
        groups["prior_predictive"] = _build_group(fit, replicates, np.array([0]), np.arange(draw_count), dtype)
    return groups


def compute_draw_limit(fit: Posterior) -> int:
    return int(np.clip(RATINGS_TIMES_DRAWS // len(fit.design), MIN_DRAWS, MAX_DRAWS))


def thin_chains(fit: Posterior, max_draws: int) -> Samples:
    """Select the same evenly spaced draws of each chain: at most `max_draws` in total, but at least 1 per chain."""
    complete = get_complete_draws(fit.idata)
    chain_count, complete_draws = complete.sizes["chain"], complete["draw"].values
    draws = complete_draws[
        np.linspace(0, complete_draws.size - 1, np.clip(max_draws // chain_count, 1, complete_draws.size))
        .round()
        .astype(int)
    ]
    return Samples(fit.idata, np.repeat(np.arange(chain_count), draws.size), np.tile(draws, chain_count))


def compute_log_likelihood_group(fit: Posterior, samples: Samples, per_rating: bool = False) -> xr.Dataset:
    """Return the log-likelihood of each independent unit.

    With `per_rating`, return that of each rating conditional on the other ratings of its unit.
    """
    if {Capability.RECONCILED, Capability.COPIED} & fit.model.traits:
        return _compute_dependent_log_likelihood(fit, samples, per_rating=True)
    if fit.model.response.get_independent_unit(fit.model.traits) != "rating" or fit.design.choices.get(PYMC_LIKELIHOOD):
        return _compute_dependent_log_likelihood(fit, samples, per_rating)
    category = fit.design.category
    assert category is not None
    rows = (
        distribution.compute_log_probability(category)
        for distribution in PredictiveEvaluator(fit).iterate_fitted(samples)
    )
    return _build_group(fit, rows, samples.chain, samples.draw, np.float64)


def _compute_dependent_log_likelihood(fit: Posterior, samples: Samples, per_rating: bool) -> xr.Dataset:
    conditioned = ConditionedGraph.from_fitted_rows(fit, with_ratings=True)
    design, likelihood = conditioned.graph.design, create_ratings_likelihood(conditioned.graph, fit.model.response)
    dims = ("rating",) if per_rating else likelihood.unit_dims
    observed_units = np.unique(design.compute_index(*dims))
    evaluated = conditioned.evaluate_outputs([likelihood.build_by_unit(per_rating)], samples, seed=0)
    units = (
        None
        if dims == ("rating",)
        else {"cell": observed_units}
        if len(dims) > 1
        else {dims[0]: design.get_levels(dims[0])[observed_units].tolist()}
    )
    group = _build_group(
        fit, (values[observed_units] for (values,) in evaluated), samples.chain, samples.draw, np.float64, units
    )
    if "cell" not in group.dims:
        return group
    cell = design.qualify_name("cell")
    ids = design.build_label_table(cell).take(
        design.compute_index(cell)[np.unique(design.compute_index(*dims), return_index=True)[1]]
    )
    return group.assign_coords({role: ("cell", convert_labels(ids[role])) for role in ids if fit.ratings.has(role)})


def _build_group(
    fit: Posterior,
    rows: Iterable[np.ndarray],
    chain: np.ndarray,
    draw: np.ndarray,
    dtype: type,
    units: dict | None = None,
) -> xr.Dataset:
    coords = {"chain": np.unique(chain), "draw": np.unique(draw)} | (units or {OBSERVATION: np.arange(len(fit.design))})
    chain_count, draw_count, size = map(len, coords.values())
    values = np.fromiter(rows, np.dtype((dtype, (size,))), chain_count * draw_count)
    return xr.Dataset({OBSERVED: (tuple(coords), values.reshape(chain_count, draw_count, size))}, coords)
