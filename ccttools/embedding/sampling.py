"""Samples any continuous PyMC model with the package's NUTS."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_observations

from ccttools.embedding.alignment import InstrumentAligner
from ccttools.embedding.instrument import get_instruments
from ccttools.embedding.joint_graph import build_joint_graph
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import name_observed_axes
from ccttools.inference.backend.target import Target
from ccttools.inference.context import configure_sampling, show_status
from ccttools.inference.nuts import Sample, run_nuts
from ccttools.inference.options import Options
from ccttools.posterior.fitting import collect_sample_groups, resolve_seed
from ccttools.posterior.metadata import ConvergenceWarning, describe_convergence
from ccttools.utils.errors import ModelError, require_integer


def sample_pymc_model(
    model: pm.Model,
    *,
    seed: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    target_accept: float | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Sample a continuous PyMC model by NUTS, until its chains have converged.

    Each part that `Model.build` made keeps its fused likelihood, its sampling coordinates and the alignment of its
    signs and labels. Variables of the outer model that change sign with a construct, such as a slope, are flipped
    with it. A copy of the model, as from ``pm.do``, is sampled like any other PyMC model, without these.

    Parameters
    ----------
    model : pymc.Model
        A model whose free variables are all continuous.
    seed : int, optional
        Random seed. By default one is generated.
    draws : int, optional
        Draws per chain. By default NUTS samples until it converges or reaches its limit.
    tune : int, optional
        Warmup draws per chain, 100 by default.
    chains : int, default 4
        The number of chains.
    cores : int, optional
        The number of CPU cores to use, by default all.
    target_accept : float, optional
        Initial target acceptance rate, 0.8 by default. It is raised after divergences unless `draws` is set.
    progress : bool, default True
        Show a progress bar.

    Returns
    -------
    xarray.DataTree
        The groups ``posterior``, ``sample_stats`` and ``observed_data``, with the model's dims and coordinates, and
        ``thinned_posterior`` as in a fit. The attributes are ``seed``, ``converged`` (0 or 1) and ``verdict``.

    Raises
    ------
    ModelError
        If a free variable is discrete, or the outer model depends on constructs that are rotated after sampling.

    Warns
    -----
    ConvergenceWarning
        If the chains have not converged.

    Examples
    --------
    >>> with pm.Model() as outer:
    ...     variables = model.build(ratings, into=outer, prefix="ward")
    ...     pm.Normal("cost", pm.Normal("beta") * variables["score"][:, 0], 1, observed=cost)
    >>> idata = cct.sample_pymc_model(outer, seed=1)
    """
    if not isinstance(model, pm.Model):
        raise ModelError(f"sample_pymc_model takes a pymc.Model, not {type(model).__name__}.")
    model, options, seed = model.root, Options("nuts", draws, tune, chains, target_accept), resolve_seed(seed)
    cores = None if cores is None else require_integer("cores", cores, 1)
    instruments = [instrument for instrument in get_instruments(model) if instrument.has_original_data]
    if len(instruments) < len(get_instruments(model)):
        warnings.warn(
            "The data of a model from Model.build have changed, so it is sampled without its fast likelihood and "
            "alignment. Build it again from the new ratings.",
            stacklevel=2,
        )
    with configure_sampling():
        graph = build_joint_graph(model, instruments)
        aligners = [InstrumentAligner(graph, instrument) for instrument in instruments]

        def align_draws(recorded: Draws) -> None:
            for aligner in aligners:
                aligner.align_draws(recorded)

        with show_status("Compiling", progress):
            target = Target(graph)
        sample = run_nuts(target, align_draws, np.random.default_rng(seed), options, cores, progress)
    if not all(aligner.is_aligned for aligner in aligners):
        warnings.warn(
            "Signs and labels stay as sampled, because aligning them would change the outer model's density. A score "
            "may fall as the ratings rise; identify='positive' or 'marker' prevents that.",
            stacklevel=2,
        )
    assert sample.convergence is not None
    verdict = describe_convergence(sample.convergence, sample.settings)
    if sample.convergence.problems:
        warnings.warn(verdict, ConvergenceWarning, stacklevel=2)
    tree = _build_tree(graph, sample)
    tree.attrs = {"seed": seed, "converged": int(not sample.convergence.problems), "verdict": verdict}
    return tree


def _build_tree(graph: Graph, sample: Sample) -> xr.DataTree:
    model = graph.model

    def build_dataset(values: Draws, leading: tuple[str, ...]) -> xr.Dataset:
        dataset = xr.Dataset()
        for name, array in values.items():
            default_dims = name_observed_axes(name, array.ndim - len(leading))
            declared = model.named_vars_to_dims.get(name, default_dims)
            dataset[name] = (*leading, *(a or b for a, b in zip(declared, default_dims, strict=True))), array
        coords = {dim: model.coords.get(dim) or range(size) for dim, size in dataset.sizes.items()}
        return dataset.assign_coords({dim: pd.Index(labels, tupleize_cols=False) for dim, labels in coords.items()})

    groups = collect_sample_groups(graph, sample, build_dataset)
    groups["sample_stats"]["reached_max_treedepth"] = groups["sample_stats"]["maxdepth_reached"]
    if observations := find_observations(model):
        groups["observed_data"] = build_dataset(observations, ())
    return xr.DataTree.from_dict(groups)
