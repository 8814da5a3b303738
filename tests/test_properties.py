"""Properties of all ratings and models, tested on seeded random ones. Nothing here is compiled."""

from zlib import crc32

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import ccttools as cct
from ccttools.graph.evaluation import substitute_variables
from tests import component_combinations, designs


@pytest.mark.parametrize("seed", range(10))
def test_a_valid_component_combination_supports_every_operation(seed, tmp_path):
    component_combinations.check_combination(seed, tmp_path)


def compute_log_probability(ratings, items=None, originals=None):
    """Evaluate the default model at values that depend only on each entry's original labels."""
    items, originals = items or {}, originals or {}
    factors = {name: [items.get(item, item) for item in listed] for name, listed in designs.TWO_CONSTRUCTS.items()}
    model = cct.default_model(ratings, factors, "group + years", "role", correlated=False)
    graph, values = model.build_graph(model.build_design(ratings)), {}
    for rv in graph.model.free_RVs:
        dims = graph.variables[rv.name].dims
        keys = [rv.name]
        for dim in dims:
            labels = [
                str([originals.get(x, x) for x in row])
                for row in graph.design.build_label_table(dim).to_numpy().tolist()
            ]
            keys = [key + label for key in keys for label in labels]
        value = np.array([crc32(key.encode()) / 2**32 + 0.1 for key in keys]).reshape(
            [graph.design.count_levels(d) for d in dims]
        )
        for axis in range(-getattr(rv.owner.op, "ndim_supp", 0), 0):  # those that sum to zero
            value = value - value.mean(axis, keepdims=True)
        if isinstance(rv.owner.op, pm.LKJCorr):
            value = np.linalg.cholesky([[1, -0.4], [-0.4, 1]])
        values[rv] = pt.as_tensor(value)
    parts = [pm.logp(rv, value, warn_rvs=False).sum() for rv, value in values.items()]
    outputs = substitute_variables([*parts, model.response.build_fused_log_likelihood(graph)], values)
    with pytensor.config.change_flags(cxx=""):
        return sum(pytensor.function([], outputs, mode=component_combinations.AS_BUILT)())


@pytest.mark.parametrize("seed", range(2))
def test_the_log_probability_is_invariant_to_the_table_layout(seed):
    rng = np.random.default_rng(seed)
    frame = designs.build_table(subjects=7, raters=4, seed=seed, noise=0.7).sample(frac=0.85, random_state=seed)
    expected = compute_log_probability(designs.read_frame(frame))
    assert np.isfinite(expected)

    names = {
        role: dict(zip(frame[role].unique(), rng.permutation(100).astype(str) + role, strict=False))
        for role in ("subject", "item", "rater")
    }
    originals = {new: old for renamed in names.values() for old, new in renamed.items()}
    wide = frame.pivot(index=["subject", "rater", "group", "years", "role"], columns="item", values="rating")
    variants = {
        "shuffled": compute_log_probability(designs.read_frame(frame.sample(frac=1, random_state=seed + 1))),
        "renamed": compute_log_probability(designs.read_frame(frame.replace(names)), names["item"], originals),
        "shifted": compute_log_probability(
            designs.read_frame(frame.assign(rating=frame["rating"] + rng.integers(-4, 4)))
        ),
        "wide": compute_log_probability(
            cct.Ratings.from_wide(wide.reset_index(), items=wide.columns, subject="subject", rater="rater")
        ),
    }
    assert variants == pytest.approx(dict.fromkeys(variants, expected), abs=1e-8)
    other = frame.assign(rating=pd.Series(rng.permutation(frame["rating"]), frame.index))
    assert compute_log_probability(designs.read_frame(other)) != pytest.approx(expected, abs=0.01)
