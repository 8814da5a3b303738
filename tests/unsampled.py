"""Fits whose draws come from the priors. Nothing is compiled, and whatever is exact given the draws can be tested."""

import numpy as np

import ccttools as cct
from ccttools.api.judging import apply_judges
from ccttools.components.alignment import align_draws
from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.inference.nuts import Sample
from ccttools.inference.verification import build_verified_graph
from ccttools.posterior.arviz_layout import build_tree
from ccttools.posterior.fitting import _collect_groups
from ccttools.posterior.metadata import Record


def build_prior_fit(model, ratings, draws=50):
    all_ratings, (model, ratings) = ratings, apply_judges(model, ratings)
    design = model.build_design(ratings)
    model = model.resolve_settings(design)
    graph = build_verified_graph(model, design)
    draw = build_uncompiled_function([], [variable.value for variable in graph.variables.values()], seed=1)
    columns = zip(*([np.array(value) for value in draw()] for _ in range(draws)), strict=True)
    prior_draws = {name: np.array(column)[None] for name, column in zip(graph.variables, columns, strict=True)}
    align_draws(model, design, prior_draws)
    settings = {"family": "meanfield", "settled": True}
    internal = [name for name, variable in graph.variables.items() if variable.internal]
    record = Record("advi", 1, settings, None, design.choices, internal, [], repr(model), {}, 0.0)
    groups = _collect_groups(graph, Sample(prior_draws, 1, {}, None, settings, np.ones(9)))
    return cct.Fit(
        model, ratings, build_tree(groups, ratings), record, all_ratings=None if ratings is all_ratings else all_ratings
    )
