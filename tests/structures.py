"""Designs and true values for models that estimate their structure, with a third of the ratings missing."""

import numpy as np
import pandas as pd
import pytensor
import xarray as xr

import ccttools as cct
from ccttools.graph.evaluation import build_uncompiled_function, substitute_variables
from ccttools.graph.labelling import build_labelled_dataset
from ccttools.posterior.metadata import Record
from ccttools.simulation.substitutions import build_substitutions


def build_incomplete_design(subjects, items, raters=1, per_subject=1, seed=0):
    rng = np.random.default_rng(seed)
    s, i, r = np.indices((subjects, items, per_subject)).reshape(3, -1)
    panel = rng.permuted(np.tile(np.arange(raters), (subjects, 1)), axis=1)
    frame = pd.DataFrame({"subject": s, "item": [f"q{k:02}" for k in i], "rater": panel[s, r], "rating": 1 + s % 5})
    frame = frame.assign(years=rng.normal(size=subjects)[s])[rng.random(s.size) > 1 / 3]
    return cct.Ratings.from_long(frame, subject="subject", item="item", rater="rater" if raters > 1 else None)


def build_simple_loadings(constructs, items_each):
    """Return loadings with simple structure. The last item of each construct loads negatively."""
    column = np.linspace(2.2, 1.4, items_each) * np.where(np.arange(items_each) < items_each - 1, 1, -1)
    return np.kron(np.eye(constructs), column[:, None])


def build_ring_correlations(items, strength=0.35):
    """Return the partial and marginal correlations of items that each depend on two neighbours in a cycle."""
    partial = strength * np.roll(np.eye(items), 1, axis=1)
    partial[0, 1] *= -1
    partial += partial.T
    covariance = np.linalg.inv(np.eye(items) - partial)
    sd = np.sqrt(covariance.diagonal())
    return partial + np.eye(items), covariance / np.outer(sd, sd)


def build_simulated_fit(model, ratings, parameters, n=20, align=True):
    """Build a fit without sampling, with `n` simulated values as placeholders for the draws."""
    graph = model.build_graph(model.build_design(ratings))
    substitutions = {
        old: pytensor.shared(new, shape=old.type.shape) for old, new in build_substitutions(graph, parameters).items()
    }
    draw = build_uncompiled_function(
        [], substitute_variables([variable.value for variable in graph.variables.values()], substitutions), seed=0
    )
    columns = zip(*(draw() for _ in range(n)), strict=True)
    draws = {name: np.array([values]) for name, values in zip(graph.variables, columns, strict=True)}
    if align:
        model.truth.align(draws, graph.design)
    notes = model.truth.remarks(draws, graph.design)
    internal = [name for name, variable in graph.variables.items() if variable.internal]
    record = Record(
        "advi", 0, {"settled": True, "family": "none"}, None, graph.design.choices, internal, notes, "", {}, 0
    )
    return cct.Fit(
        model,
        ratings,
        xr.DataTree.from_dict({"posterior": build_labelled_dataset(graph, draws, ("chain", "draw"))}),
        record,
    )
