"""Fits a model specification to ratings."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
import xarray as xr

from ccttools.components.alignment import align_draws
from ccttools.data import Ratings
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph
from ccttools.graph.labelling import build_labelled_dataset
from ccttools.graph.response import OBSERVATION
from ccttools.graph.specification import ModelSpecification
from ccttools.inference import advi, nuts
from ccttools.inference.backend.target import Target
from ccttools.inference.context import configure_sampling, show_status
from ccttools.inference.options import Options
from ccttools.inference.verification import build_verified_graph, describe_verification
from ccttools.posterior.arviz_layout import build_tree
from ccttools.posterior.draws import THINNED_GROUP
from ccttools.posterior.metadata import ConvergenceWarning, Record
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import require_integer

LIBRARIES = ("ccttools", "pymc", "pytensor", "nutpie", "numba", "arviz")


def fit_model(
    model: ModelSpecification, ratings: Ratings, options: Options, seed: int | None, cores: int | None, progress: bool
) -> Posterior:
    start_time = time.perf_counter()
    seed = resolve_seed(seed)
    cores = None if cores is None else require_integer("cores", cores, 1)
    design = model.build_design(ratings)
    model = model.resolve_settings(design)

    with configure_sampling():
        graph = build_verified_graph(model, design)
        design, align = graph.design, partial(align_draws, model, graph.design)
        with show_status("Compiling", progress):
            target, rng = Target(graph), np.random.default_rng(seed)
        if options.method == "advi":
            with show_status("Fitting by ADVI", progress):
                sample = advi.run_advi(target, align, rng, options)
        else:
            sample = nuts.run_nuts(target, align, rng, options, cores, progress)

    component_notes = [note for component in model.components for note in component.remarks(sample.draws, design)]
    record = Record(
        method=options.method,
        seed=seed,
        settings=sample.settings,
        convergence=sample.convergence,
        choices=dict(design.choices),
        internal=[name for name, variable in graph.variables.items() if variable.internal],
        notes=[*ratings.audit().notes, *describe_verification(design), *component_notes],
        description=repr(model),
        versions={name: version(name) for name in LIBRARIES},
        seconds=time.perf_counter() - start_time,
    )
    if record.failed_to_converge:
        warnings.warn(record.verdict, ConvergenceWarning, stacklevel=3)
    ratings = ratings.keep_columns(sorted(design.columns_used))
    return Posterior(model, ratings, build_tree(_collect_groups(graph, sample), ratings), record)


def resolve_seed(seed: int | None) -> int:
    return int(np.random.default_rng().integers(2**31)) if seed is None else require_integer("seed", seed, 0)


def collect_sample_groups(
    graph: Graph, sample: nuts.Sample, build_dataset: Callable[[Draws, tuple[str, ...]], xr.Dataset]
) -> dict[str, xr.Dataset]:
    """Return the groups of draws and of the sampler's statistics. `build_dataset` adds dims and labels."""
    sample_dims = ("chain", "draw")
    thinned = {name for name, variable in graph.variables.items() if variable.is_high_dimensional and sample.stride > 1}
    # Copy the draws, so that the sampler's larger buffers can be freed.
    groups = {
        "posterior": build_dataset({k: v.copy() for k, v in sample.draws.items() if k not in thinned}, sample_dims)
    }
    if thinned:
        thinned_draws = build_dataset({k: v.copy() for k, v in sample.draws.items() if k in thinned}, sample_dims)
        groups[THINNED_GROUP] = thinned_draws.assign_coords(draw=thinned_draws["draw"] * sample.stride)
    if sample.statistics:
        coords = {dim: groups["posterior"][dim] for dim in sample_dims}
        groups["sample_stats"] = xr.Dataset({k: (sample_dims, v) for k, v in sample.statistics.items()}, coords)
    if sample.loss is not None:
        groups["optimization"] = xr.Dataset({"loss": ("step", sample.loss)})
    return groups


def _collect_groups(graph: Graph, sample: nuts.Sample) -> dict[str, xr.Dataset]:
    groups = collect_sample_groups(graph, sample, partial(build_labelled_dataset, graph))
    observed = {name: entry.read_observed() for name, entry in graph.likelihoods.items() if not entry.is_potential}
    groups["observed_data"] = xr.Dataset(observed, {OBSERVATION: np.arange(len(graph.design))})
    return groups
