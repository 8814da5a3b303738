"""Scores of subjects whose ratings are all missing, and of ids in another case."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.checks import Checks
from ccttools.report import write_report
from ccttools.tables.unrated import UNRATED_SCORES
from tests import designs
from tests.plots.edge_cases import build_edge_case_table, get_edge_case_fit
from tests.unsampled import build_prior_fit

UNRATED = pd.DataFrame({"patient": ["u1", "u2", "u3"], "item": "i03", "rater": "r004", "offence": ["o1", None, "o77"]})


@pytest.fixture(scope="module")
def fit():
    table = pd.concat([UNRATED, build_edge_case_table()], ignore_index=True)
    ratings = cct.Ratings.from_long(table, subject="patient", item="item", rater="rater")
    return replace(get_edge_case_fit(), ratings=ratings.keep_columns(get_edge_case_fit().ratings.columns), cache={})


def test_unrated_subjects_get_the_population_given_their_covariates(fit):
    table = fit.scores(cutoff=0)
    rated = table[~table["unrated"]].drop(columns="unrated")
    pd.testing.assert_frame_equal(rated, get_edge_case_fit().scores(cutoff=0))
    unrated = table[table["unrated"] & (table["construct"] == "c1")].set_index("subject")
    assert (unrated.index.tolist(), unrated["n_raters"].tolist()) == (["u1", "u2", "u3"], [0, 0, 0])
    assert unrated["raw_mean"].isna().all()

    # A score is its group's effect plus a standard normal. An unknown group is one of the fitted subjects' groups.
    effect = fit.idata["posterior"]["score_effect"].sel(construct="c1")
    groups = "offence[" + fit.ratings.covariate("offence", "subject") + "]"
    draw_count = effect.sizes["draw"]
    for subject, terms in {"u1": ["offence[o1]"], "u2": groups.tolist(), "u3": groups.tolist()}.items():
        draws = effect.sel(score_term=terms).values
        sd = np.sqrt(1 + draws.var())
        assert unrated.loc[subject, "mean"] == pytest.approx(draws.mean(), abs=3 * sd / np.sqrt(draw_count))
        assert unrated.loc[subject, "sd"] == pytest.approx(sd, rel=3 / np.sqrt(2 * draw_count))


def test_a_reloaded_fit_and_the_report_keep_unrated_subjects(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cct.load(tmp_path / "fit.nc").scores(), fit.scores())
    assert fit.scores(covariates=False)["unrated"].sum() == 3 * 3
    write_report(fit, tmp_path / "report.html", checks=Checks([]))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ">u2<" in page and page.count(">no ratings") == 3 * 3


def test_score_new_keeps_unrated_subjects_and_matches_ids_in_any_case(fit):
    fitted = fit.scores().set_index(["subject", "construct"])
    form = build_edge_case_table().query("patient == 'p0005'")
    blank = form.head(1).assign(patient="P0006", item="i03", rating=None)
    new = pd.concat(
        [form.assign(patient="P0005", rater=form["rater"].str.upper()).query("rater > 'R003'"), blank, UNRATED]
    )
    new = new[new["item"] == "i03"].assign(item="I03")
    table = fit.score_new(new).set_index(["subject", "construct"])
    assert table.index.unique("subject").tolist() == ["p0005", "p0006", "u1", "u2", "u3"]
    assert table["n_raters"].equals(fitted["n_raters"][table.index])
    assert table.pop("rests_on_prior").equals(table["unrated"])
    pd.testing.assert_frame_equal(table.drop("p0005"), fitted.loc[table.drop("p0005").index])
    assert fit.score_new(UNRATED.assign(rating=None))["unrated"].tolist() == [True] * 9


def test_a_fit_without_subjects_drops_unrated_ids_and_scores_new_ones(tmp_path):
    frame = pd.concat([designs.build_table(subjects=15, items=3), pd.DataFrame({"subject": ["secret"], "group": "x"})])
    fit = build_prior_fit(cct.grm(subject_effects="group + years"), designs.read_frame(frame))
    fit.save(tmp_path / "scorer.nc", subjects=False)
    assert b"secret" not in (tmp_path / "scorer.nc").read_bytes()
    table = cct.load(tmp_path / "scorer.nc").score_new(frame.tail(1))
    assert table["unrated"].tolist() == [True] and np.isfinite(table["points"]).all()


@pytest.mark.parametrize("change", ["none", "steps", "trend", "drift"])
def test_over_time_an_unrated_subject_has_its_listed_occasions(change):
    blanks = pd.DataFrame({"subject": ["u1", "u1", "u2"], "occasion": [2, 3, None]})
    ratings = designs.read_frame(pd.concat([designs.build_visit_table(), blanks], ignore_index=True))
    fit = build_prior_fit(cct.grm(change=change, subject_effects="dose"), ratings)
    unrated = fit.scores().query("unrated")
    assert unrated[["subject", "occasion"]].to_numpy().tolist() == [["u1", 2], ["u1", 3], ["u2", 1]]
    assert np.isfinite(unrated["points"]).all()
    assert fit.plot.trajectories().axes


def test_an_unrated_subject_shares_its_pooled_groups():
    frame = pd.concat(
        [designs.build_table(subjects=9, items=3), pd.DataFrame({"subject": ["u1", "u2"], "group": ["x", "w"]})]
    )
    ratings = designs.read_frame(frame)
    fit = build_prior_fit(cct.default_model(ratings, groups=["group"]), ratings, draws=400)
    score = fit.get_derived_result(UNRATED_SCORES)["score"].values[:, :, 0]
    level = fit.idata["posterior"]["group_level_1"].sel(subject_group_1="x").values.ravel()
    fitted_group, new_group = (np.corrcoef(column, level)[0, 1] for column in score.T)
    assert fitted_group > 3 / np.sqrt(400) > abs(new_group)
