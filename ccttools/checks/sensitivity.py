"""Prior sensitivity analysis by power scaling (Kallioinen et al. 2024)."""

import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors, vectorize_graph

from ccttools.checks import figures
from ccttools.checks.extra_factors import evaluate_extra_factors, list_extra_factors
from ccttools.checks.result import CheckResult
from ccttools.components.common.anchors import ANCHORED_NAMES
from ccttools.graph.evaluation import UNCOMPILED, substitute_variables
from ccttools.graph.extra_factors import EXTRA_FACTORS
from ccttools.graph.graph import Graph
from ccttools.posterior.draws import Samples, get_full_group, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


NAME = "prior_sensitivity"
# In posterior SDs. Below this, a 90% interval still holds about three quarters of the posterior without the priors.
MAX_SHIFT = 1.0
MAX_PRECISION_PROPORTION = 0.75  # of an estimate's precision, from priors that replace the defaults
MAX_DRAWS, MIN_DRAWS, MAX_ENTRIES = 2000, 100, 30


def compute_log_priors(fit: Posterior, graph: Graph, step: int = 1) -> dict[str, np.ndarray]:
    """Return the log density of each top-level prior and each potential, at every `step`-th pooled draw.

    Populations of subjects, raters and cells are part of the model, and are not scaled.
    """
    free, densities, values = set(graph.model.free_RVs), {}, {}
    for name, variable in graph.variables.items():
        if name in fit.design.choices.get(ANCHORED_NAMES, ()):  # anchors replace its prior
            continue
        rv = variable.value
        if rv not in free or variable.is_high_dimensional or {"subject", "visit", "rater"} & set(variable.dims):
            continue
        if free.isdisjoint(ancestors(rv.owner.inputs)):
            value = rv.type()
            densities[name] = pm.logp(rv, value).sum()
            values[value] = pt.constant(stack_chains(get_full_group(fit.idata)[name])[::step])
    batched = vectorize_graph(substitute_variables(list(densities.values()), {}), values)
    priors = dict(zip(densities, pytensor.function([], batched, mode=UNCOMPILED)(), strict=True))
    if names := list_extra_factors(fit, potentials=True):
        priors |= _evaluate_potentials(fit, names, step)
    return priors


def _evaluate_potentials(fit: Posterior, names: list[str], step: int) -> dict[str, np.ndarray]:
    posterior = get_full_group(fit.idata)
    for name in names:
        if thinned := set(fit.record.choices[EXTRA_FACTORS][name]["variables"]) - posterior.keys():
            raise ModelError(f"The potential {name!r} depends on {min(thinned)!r}, which this fit keeps thinned.")
    chain, draw = np.indices((posterior.sizes["chain"], posterior.sizes["draw"])).reshape(2, -1)[:, ::step]
    potentials = evaluate_extra_factors(fit, names, Samples(fit.idata, chain, draw))
    return {name: values.reshape(chain.size, -1).sum(1) for name, values in potentials.items()}


def check_sensitivity(fit: Posterior, graph: Graph) -> CheckResult:
    import arviz as az

    posterior = get_full_group(fit.idata)
    draw_count = posterior.sizes["chain"] * posterior.sizes["draw"]
    if fit.record.convergence is None or draw_count < MIN_DRAWS:
        return CheckResult(NAME, "skipped", f"Power scaling needs at least {MIN_DRAWS} draws by NUTS.")
    step = -(-draw_count // MAX_DRAWS)
    try:
        priors = {
            name: density for name, density in compute_log_priors(fit, graph, step).items() if np.ptp(density) > 0
        }
    except ModelError as error:
        return CheckResult(NAME, "skipped", str(error))
    if not priors:
        return CheckResult(NAME, "skipped", "Every prior is flat or fixed, so there is none to scale.")
    prior_keys = {name: variable.prior for name, variable in graph.variables.items() if variable.prior}
    estimates = {}
    for name, variable in graph.variables.items():
        # Membership probabilities are mostly 0 or 1, so power scaling overstates their sensitivity.
        if not variable.internal and not variable.is_high_dimensional and not variable.is_latent_class:
            draws = stack_chains(posterior[name])[::step]
            draws = draws.reshape(len(draws), -1)
            varying = np.flatnonzero(np.ptp(draws, axis=0) > 1e-9)
            if varying.size:
                estimates[name] = draws[:, varying[:: -(-varying.size // MAX_ENTRIES)]]
    tree = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({k: (("chain", "draw", f"{k}_entry"), v[None]) for k, v in estimates.items()}),
            "log_prior": xr.Dataset({k: (("chain", "draw"), v[None]) for k, v in priors.items()}),
        }
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # ArviZ's own use of xarray
        sensitivity = az.psense(tree, group="prior")
    total, user_prior_names = (
        np.sum(list(priors.values()), axis=0),
        {name for part in fit.model.components for name in part.priors},
    )
    user_log_prior = sum(
        (density for name, density in priors.items() if prior_keys.get(name, name) in user_prior_names),
        np.zeros_like(total),
    )
    rows = []
    for name, draws in estimates.items():
        # The derivative of a posterior mean by the priors' power is its covariance with their log density.
        z = (draws - draws.mean(0)) / draws.std(0)
        shift, proportion = (
            np.abs(_compute_covariance(z, total)),
            np.maximum(-_compute_covariance(z**2, user_log_prior), 0),
        )
        is_dominated = shift.max() <= MAX_SHIFT and proportion.max() > MAX_PRECISION_PROPORTION
        entry = z[:, proportion.argmax()] ** 2 if is_dominated else z[:, shift.argmax()]
        strongest = max(priors, key=lambda prior: abs(_compute_covariance(entry, priors[prior])))
        strongest = prior_keys.get(strongest, strongest)
        status = "warn" if shift.max() > MAX_SHIFT or is_dominated else "pass"
        rows.append((name, shift.max(), proportion.max(), sensitivity[name].values.max(), strongest, status))
    table = pd.DataFrame(rows, columns=["variable", "shift", "prior_share", "sensitivity", "prior", "status"])
    table = table.sort_values(["status", "shift"], ascending=False, ignore_index=True)
    flagged_rows = table[table["status"] == "warn"]
    message = f"The priors move no estimate by more than {table['shift'].max():.1f} posterior SDs."
    if len(flagged_rows):
        message = (
            f"The estimates of {format_quoted(flagged_rows['variable'])} lean on the priors, above all those of "
            f"{format_quoted(flagged_rows['prior'].unique())}. "
            "If they matter to you, fit again with other priors= and compare."
        )
    return CheckResult(
        NAME, "warn" if len(flagged_rows) else "pass", message, table, partial(_draw_shifts, table=table)
    )


def _compute_covariance(draws: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    return (log_prior - log_prior.mean()) @ draws / len(draws)


def _draw_shifts(axes: "Axes", table: pd.DataFrame) -> None:
    figures.label_rows(axes, table, ["variable"])
    figures.draw_status_markers(axes, table, "shift", "most shifted value")
    axes.axvline(MAX_SHIFT, color="grey", linestyle="--", label="limit")
    axes.set(xlim=(0, None), xlabel="shift due to the priors, in posterior SDs")
    figures.add_legend(axes)
