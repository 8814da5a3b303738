"""Studies, ranks and plans work for every kind of model."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.simulation.generating_model import GeneratingModel
from ccttools.studies.population import Population
from ccttools.studies.ranks import compute_ranks
from ccttools.studies.study import run_study

pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
SHORT = {"draws": 60, "tune": 40, "chains": 1, "seed": 1, "progress": False}


def build_longitudinal_design():
    rows = cct.complete_design(25, 5, 2).to_frame().merge(pd.Series([1, 2, 3], name="week"), how="cross")
    roles = {"subject": "subject", "item": "item", "rater": "rater", "occasion": "week"}
    return cct.Ratings.from_long(rows.iloc[8:], **roles, scale=range(1, 6))


CASES = {
    "classes": (cct.complete_design(1, 30, 8, 2), cct.gcm(), {}),
    "continuous cultures": (cct.complete_design(1, 20, 12, "continuous"), cct.crm(2), {"truth_sd": 1, "noise_sd": 0.3}),
    "over time": (build_longitudinal_design(), cct.grm(), {"loading": 2, "threshold": [-2, -1, 1, 2]}),
}


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_model_is_recovered_and_ranked(name):
    design, model, parameters = CASES[name]
    study = run_study(design, model, parameters=parameters, replications=2, workers=1, **SHORT)
    print(study)
    main = study.summary.query("parameter == @study.main_parameter").set_index("method")
    assert main["reliability"]["model"] > 0.5 and main["reliability"]["raw means"] > 0
    assert main["coverage"]["model"] > 0.7

    simulation = model.simulate(design, seed=1)
    fit = model.fit(simulation.ratings, **SHORT)
    rank_values = compute_ranks(fit, simulation.parameters, np.random.default_rng(1))
    assert "log_likelihood" in rank_values and 0.25 < np.mean(list(rank_values.values())) < 0.75
    if name == "over time":
        population = Population.from_source(fit, None)
        planned = population.build_design(10, 6, 3, 2)
        generator = GeneratingModel(planned, population.build_generator(planned), population.expand_parameters(planned))
        assert generator.simulate_ratings(np.random.default_rng(1)).parameters["score"].shape == (10, 1)
