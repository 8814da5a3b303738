"""New ratings for a fit of one occasion."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.inference import conditional
from ccttools.posterior import conditional_draws


@pytest.fixture(scope="module")
def forms(example_data):
    frame = example_data[0]
    return frame[frame["patient"].isin(frame["patient"].unique()[:8])]


def test_a_fitted_subject_under_a_new_name_gets_the_fitted_scores(paper_fit, forms):
    new = paper_fit.score_new(forms.assign(patient=forms["patient"].astype(str) + " again"), cutoff=3)
    fitted = paper_fit.scores(3).head(len(new))
    assert new.columns.tolist() == [*fitted.columns, "rests_on_prior"]
    assert not new["rests_on_prior"].any()
    assert np.abs((new["mean"] - fitted["mean"]) / fitted["sd"]).mean() < 0.12
    assert (new["sd"] / fitted["sd"]).mean() == pytest.approx(1, abs=0.06)
    np.testing.assert_allclose(new["points"], fitted["points"], atol=0.05)
    np.testing.assert_allclose(new["raw_mean"], fitted["raw_mean"])


def test_a_later_occasion_is_scored_separately_from_the_fitted_one(paper_fit, example_data, forms):
    roles = {"subject": "patient", "item": "item", "rater": "rater", "occasion": "round"}
    ratings = cct.Ratings.from_long(example_data[0].assign(round="T1"), **roles)
    fit = cct.Fit(paper_fit.model, ratings, paper_fit.idata, paper_fit.record)
    table = fit.score_new(forms.assign(round="T2", rating=np.minimum(forms["rating"] + 1, forms["rating"].max())))
    assert set(table["occasion"]) == {"T2"}
    assert set(table["previous"]) == {"T1"}
    assert (table["change"] > 0).all()
    assert table["change_points"].mean() == pytest.approx(table["raw_change"].mean(), abs=0.15)


def test_an_occasion_column_is_rejected_if_the_fit_has_none(paper_fit, forms):
    with pytest.raises(cct.DataError, match="names no occasions"):
        paper_fit.score_new(forms.assign(rater="locum", occasion=2).drop_duplicates(["patient", "item"]))


def test_a_file_without_subjects_gives_the_same_scores(paper_fit, forms, tmp_path):
    paper_fit.save(tmp_path / "scorer.nc", subjects=False)
    new = forms.head(60).assign(patient=9999)
    pd.testing.assert_frame_equal(cct.load(tmp_path / "scorer.nc").score_new(new), paper_fit.score_new(new), atol=1e-4)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_chain_that_lags_the_saved_draws_raises_an_error(paper_fit, forms, monkeypatch):
    def tune_with_offset(target, rng, explore=conditional.fit_diagonal_gaussian):
        tuned = explore(target, rng)
        for whitening in target.whitenings:
            whitening.weighted_mean.set_value(whitening.weighted_mean.get_value() + 200)
        target.bind_shared_values()
        return tuned

    monkeypatch.setattr(conditional, "fit_diagonal_gaussian", tune_with_offset)
    monkeypatch.setattr(conditional_draws, "MOVE_COUNTS", (2,))
    with pytest.raises(cct.ModelError, match="did not settle"):
        paper_fit.score_new(forms.head(20).assign(patient=9999))
