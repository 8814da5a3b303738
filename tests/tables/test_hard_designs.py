"""One fit of a risk and a skill, on which raters' optimism acts in opposite directions."""

import numpy as np
import pytest

import ccttools as cct
from ccttools.report import raters as rater_report
from tests.hard_designs import LOADING, read_table, sample_ratings, simulate_constructs

pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


@pytest.fixture(scope="module")
def simulated():
    return simulate_constructs(0, subject_count=120, item_count=4, shift_sd=1.0)


@pytest.fixture(scope="module")
def fit(simulated):
    return cct.fit(read_table(simulated[0]), "construct", draws=200, chains=2, seed=1, progress=False)


def test_opposite_halos_and_shifts_are_recovered(fit, simulated):
    population = fit.population().set_index("parameter")
    assert population.loc["halo_corr[a, b]", "upper"] < -0.5
    assert population.loc["shift_corr", "upper"] < -0.5
    assert population.loc["halo_sd", "mean"] == pytest.approx(1.2, abs=3 * population.loc["halo_sd", "sd"])
    scores = fit.scores().merge(simulated[1])
    assert scores["true_score"].between(scores["lower"], scores["upper"]).mean() > 0.82


def test_each_raters_direction_is_reported_by_construct(fit, simulated):
    table = fit.raters()
    for construct, rows in simulated[0].groupby("construct"):
        points = table[table["parameter"] == f"construct_shift[{construct}]"].set_index("rater")["points"]
        # The thresholds are 2 logits apart, and the scale endpoints flatten the slope a little.
        assert 0.25 < np.polyfit(rows.groupby("rater")["true_shift"].first(), points, 1)[0] < 0.5
    assert "Raters by construct" in [
        getattr(block, "title", "") for block in rater_report.build_raters_section(fit, 0.9)
    ]


def test_a_new_cohorts_gain_is_not_attributed_to_its_new_raters(fit):
    """These raters are all exactly average, so the entire gain of 1 SD on each construct is the cohort's."""
    rng = np.random.default_rng(1)
    table, truth = simulate_constructs(1, subject_count=80, item_count=4)
    truth["true_score"] += 1
    location = LOADING * table.merge(truth, how="left")["true_score"]
    new = table.assign(
        subject=table["subject"] + 1000, rater=table["rater"] + 100, rating=sample_ratings(rng, location)
    )
    scores = fit.score_new(new)
    assert scores["rests_on_prior"].all()
    assert scores["mean"].mean() == pytest.approx(truth["true_score"].mean(), abs=0.3)
    # One fitted rater links every subject whom a chain of raters reaches.
    assert not fit.score_new(new.replace({"rater": {100: 0}}))["rests_on_prior"].any()


def test_a_single_new_subject_gets_the_score_of_the_fit(fit, simulated):
    standardized_errors, sd_ratios = [], []
    for subject in range(4):
        new = fit.score_new(simulated[0].query(f"subject == {subject}").assign(subject=1000))
        fitted = fit.scores().query(f"subject == {subject}").reset_index()
        standardized_errors += ((new["mean"] - fitted["mean"]) / fitted["sd"]).abs().tolist()
        sd_ratios += (new["sd"] / fitted["sd"]).tolist()
    assert np.mean(standardized_errors) < 0.2
    assert np.mean(sd_ratios) == pytest.approx(1, abs=0.1)
