"""Figure 2 of van den Bergh et al. (2020): an unbiased rater, and one with scale 2 and shift 0.5."""

import numpy as np
import pytest
from scipy.special import expit, logit

import ccttools as cct
from ccttools.graph.evaluation import UNCOMPILED

TRUE = {"truth": 0, "difficulty": 1, "rater_competence": 1, "rater_scale": [1, 2], "rater_shift": [0, 0.5]}
EQUATION = np.diff(expit([[1], [2]] * logit(np.arange(1, 5) / 5) + [[0], [0.5]]), prepend=0, append=1)


def test_the_models_probabilities_are_the_figures():
    model, design = cct.ltrm(), cct.complete_design(1, 2, 2)
    true, graph = (
        model.simulate(design, seed=1, parameters=TRUE).parameters,
        model.build_graph(model.build_design(design)),
    )
    values = {graph.model[name]: true[name].values for name in TRUE}
    cumulative = model.response.cumulative(graph).eval(values, mode=UNCOMPILED)[design.compute_index("item") == 0]
    unbiased, biased = probabilities = np.diff(cumulative, prepend=0, append=1)
    print(f"\nProbabilities\n{probabilities.round(3)}")
    assert probabilities == pytest.approx(EQUATION)
    assert unbiased == pytest.approx(0.2)
    assert set(1 + np.argsort(biased)[-2:]) == {2, 3}


def test_simulated_ratings_have_those_proportions():
    items = 20_000
    codes = cct.ltrm().simulate(cct.complete_design(1, items, 2), seed=1, parameters=TRUE).ratings.codes
    proportions = codes.groupby(["rater", "category"]).size().unstack().to_numpy() / items
    print(f"\nShares of {items:,} simulated ratings\n{proportions.round(3)}")
    assert (np.abs(proportions - EQUATION) < 4 * np.sqrt(EQUATION * (1 - EQUATION) / items)).all()
