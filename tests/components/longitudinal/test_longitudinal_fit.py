"""A fit over three occasions, and the scoring of later forms."""

import json
import re
from dataclasses import replace

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone

import ccttools as cct
from ccttools.checks import drift, predictive
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.cli import main
from ccttools.posterior.draws import Samples
from ccttools.report import change as change_report
from ccttools.storage.anonymization import validate_group_sizes
from tests import designs
from tests.components.longitudinal import hospital

pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
VISIT = ["subject", "occasion"]


def select_true_scores(true_values, table, occasion="occasion"):
    return true_values.stack().loc[list(zip(table["subject"], table[occasion], strict=True))].to_numpy()


@pytest.fixture(scope="module")
def later_scores(fit, longitudinal_data):
    return fit.score_new(longitudinal_data[1], size=-0.5)


def test_change_is_the_difference_of_the_scores_and_follows_the_truth(fit, longitudinal_data):
    score, table = fit.idata["posterior"]["score"], fit.change(1, 3, size=-0.5, pooled=True)
    difference = (score.sel(occasion=3) - score.sel(occasion=1)).squeeze("construct")
    np.testing.assert_allclose(table["mean"], difference.mean(["chain", "draw"]), atol=1e-5)
    np.testing.assert_allclose(table["prob_greater"], (difference > 0).mean(["chain", "draw"]))
    true_values = select_true_scores(longitudinal_data[2], table, "end") - select_true_scores(
        longitudinal_data[2], table, "start"
    )
    assert np.corrcoef(table["mean"], true_values)[0, 1] > max(0.7, np.corrcoef(table["raw_change"], true_values)[0, 1])
    assert ((table["prob_exceeds"] > 0.5) == (table["points"] < -0.5)).mean() > 0.9
    pd.testing.assert_frame_equal(fit.change(size=-0.5, pooled=True), table)
    np.testing.assert_allclose(fit.change(3, 1, pooled=True)["mean"], -table["mean"])


def test_change_defaults_to_unpooled_estimates_with_less_shrinkage(fit):
    table, pooled = fit.change(), fit.change(pooled=True)
    assert table["mean"].std() > pooled["mean"].std()
    assert table["sd"].mean() > pooled["sd"].mean()
    assert np.corrcoef(table["mean"], pooled["mean"])[0, 1] > 0.9
    for column in ("mean", "lower", "prob_greater", "points"):
        assert table[column].equals(pooled[f"own_{column}"])
        assert pooled[column].equals(table[f"pooled_{column}"])


def test_the_report_ranks_the_most_probable_changes_since_the_previous_visit(fit):
    blocks = list(change_report.build_change_section(fit, None, 0.9))
    tables = {block.title: block for block in blocks if getattr(block, "kind", "") == "table"}
    latest = fit.change(2, 3).set_index("subject")["prob_greater"]
    for high_is, probability in (("bad", latest), ("good", 1 - latest)):
        listed = tables[f"Most probably got worse, if high is {high_is}"].columns[0].cells
        assert set(listed) == set(probability.index[probability >= 0.8])
        assert probability[listed].is_monotonic_decreasing


def test_a_subjects_page_shows_dates_and_the_change_since_the_previous_visit(fit, longitudinal_data):
    frame = longitudinal_data[0].assign(
        date=longitudinal_data[0]["occasion"].map({1: "2026-01-15", 2: "2026-03-02", 3: "2026-07-20"})
    )
    record = replace(fit.record, choices=fit.record.choices | {"times are dates": True})
    dated = cct.Fit(fit.model, hospital.read_ratings(frame, time="date"), fit.idata, record, dict(fit.cache))
    parts = change_report.build_subject_page(dated, "patient-007", None, 0.9)
    tables = {
        block.title: {column.title: column.cells for column in block.columns}
        for block in (*parts["Scores"], *parts["Change"])
        if getattr(block, "kind", "") == "table"
    }
    assert tables["Scores in scale points"]["Date"] == ["2026-01-15", "2026-03-02", "2026-07-20"]
    expected = fit.change(2, 3).set_index("subject").loc["patient-007", "points"]
    assert float(tables["Change since the previous visit"]["Change"][0]) == pytest.approx(expected, abs=0.005)
    assert tables["Change since the first visit"]["From"] == ["1"]


def test_a_subject_who_moves_against_the_group_is_flagged(fit, longitudinal_data):
    steady = longitudinal_data[0].query("subject == 'patient-000'").assign(subject="new")
    table = fit.score_new(steady.assign(rating=np.where(steady["occasion"] == 3, 5, 1))).iloc[-1]
    assert table["change"] > table["pooled_mean"] > 0
    assert table["own_prob_greater"] > 0.99
    assert table["disagrees"]


def test_scoring_fitted_ratings_again_gives_the_fitted_scores(fit, longitudinal_data):
    """Rescoring targets the same posterior, because a rating that is already in the fit counts once."""
    rescored, fitted = fit.score_new(longitudinal_data[0].query("occasion == 3")), fit.scores().query("occasion == 3")
    assert np.abs((rescored["mean"].to_numpy() - fitted["mean"]) / fitted["sd"]).mean() < 0.15
    assert (rescored["sd"].to_numpy() / fitted["sd"]).mean() == pytest.approx(1, abs=0.08)
    np.testing.assert_allclose(rescored["raw_mean"], fitted["raw_mean"])
    np.testing.assert_allclose(rescored["points"], fitted["points"], atol=0.1)


def test_new_subjects_and_occasions_are_scored_with_their_change(later_scores, longitudinal_data):
    assert set(map(tuple, later_scores[VISIT].to_numpy())) == set(map(tuple, longitudinal_data[1][VISIT].to_numpy()))
    assert np.corrcoef(later_scores["mean"], select_true_scores(longitudinal_data[2], later_scores))[0, 1] > 0.85
    assert later_scores["change"].isna().tolist() == (later_scores["occasion"] == 1).tolist()
    assert (later_scores["previous"].dropna() == later_scores["occasion"][later_scores["occasion"] > 1] - 1).all()


def test_unseen_rater_gives_a_larger_posterior_sd(fit, longitudinal_data):
    form = longitudinal_data[1].query("subject == 'patient-031' and occasion == 1")
    known, unseen = (fit.score_new(form.assign(rater=form["rater"] + suffix)).iloc[0] for suffix in ("", " (agency)"))
    assert unseen["sd"] > 1.1 * known["sd"]


def test_forecasts_widen_with_the_horizon_and_correlate_with_the_truth(fit, longitudinal_data):
    table, last = fit.forecast([3, 4, 5]).set_index("occasion"), fit.scores().query("occasion == 3")
    np.testing.assert_allclose(table.loc[3, "mean"], last["mean"], atol=1e-5)
    assert (table.loc[5, "sd"].to_numpy() > table.loc[4, "sd"].to_numpy()).all()
    assert (table.loc[4, "sd"].to_numpy() > last["sd"].to_numpy()).all()
    ahead = table.loc[4].reset_index()
    assert np.corrcoef(ahead["mean"], select_true_scores(longitudinal_data[2], ahead))[0, 1] > 0.7
    skipping = fit.forecast(5)
    assert skipping["sd"].mean() == pytest.approx(table.loc[5, "sd"].mean(), rel=0.1)


def test_predictions_for_a_later_occasion_use_the_subjects_history(fit, longitudinal_data):
    rows = longitudinal_data[1].query("subject < 'patient-030'")
    expected = fit.predict(rows) @ np.arange(1, 6)
    assert np.corrcoef(expected, rows["rating"])[0, 1] > 0.5


def test_comparisons_and_plausible_values_are_by_visit(fit):
    scores = fit.scores().set_index(VISIT)["mean"]
    for occasion, expected_occasion in ((2, 2), (None, 3)):
        actual = fit.compare("patient-001", "patient-002", occasion=occasion)["mean"].item()
        assert actual == pytest.approx(
            scores["patient-001", expected_occasion] - scores["patient-002", expected_occasion], abs=1e-5
        )
    values = fit.plausible_values(1000)
    np.testing.assert_allclose(values.groupby(VISIT)["score"].mean(), scores, atol=1e-5)


def test_reidentification_preserves_forecasts_in_points(fit):
    marker = fit.reidentify("marker")
    np.testing.assert_allclose(marker.forecast(4)["points"], fit.forecast(4)["points"], atol=0.1)


@pytest.mark.parametrize(
    ("corrupt_rows", "reason"),
    [
        (lambda rows: rows.drop(columns="occasion"), "need their occasion"),
        (lambda rows: rows.assign(occasion=1.5), "comes before its last one"),
        (lambda rows: rows.assign(rating=6 - rows["rating"]), "holds another rating for subject 'patient-000'"),
        (lambda rows: rows.assign(subject="new").drop(columns="ward"), "needs their 'ward'"),
        (lambda rows: rows.assign(subject="new", ward="north"), "group 'north'"),
    ],
)
def test_inconsistent_new_ratings_are_rejected(fit, longitudinal_data, corrupt_rows, reason):
    with pytest.raises(cct.DataError, match=reason):
        fit.score_new(corrupt_rows(longitudinal_data[0].query("subject == 'patient-000' and occasion == 1")))


def test_a_known_subject_need_not_repeat_a_constant_covariate(fit, longitudinal_data):
    form = longitudinal_data[1].query("subject == 'patient-001'")
    pd.testing.assert_frame_equal(fit.score_new(form.drop(columns="ward")), fit.score_new(form))


@pytest.mark.parametrize(
    ("check", "role", "label"), [(drift.RaterDrift, "rater", "nurse0"), (drift.ItemDrift, "item", "q0")]
)
def test_drifting_rater_or_item_is_detected(fit, longitudinal_data, check, role, label):
    def run_check(ratings):
        other = cct.Fit(fit.model, ratings, fit.idata, fit.record)
        samples = Samples.from_idata(fit.idata, 200)
        return predictive.run_predictive_checks([check(other, samples)], PredictiveEvaluator(other), samples, seed=0)[0]

    frame = longitudinal_data[0]
    drifted = (frame["rating"] + (frame[role] == label) * (frame["occasion"] - 2)).clip(1, 5)
    assert run_check(fit.ratings).status != "fail"
    result = run_check(hospital.read_ratings(frame.assign(rating=drifted)))
    assert result.status == "fail"
    assert f"{role} {label!r} rise" in result.message


def test_file_without_subjects_contains_no_subject_data(output_directory, fit):
    path = output_directory / "scorer.nc"
    assert b"patient-" in (output_directory / "fit.nc").read_bytes()
    assert b"patient-" not in path.read_bytes()
    tree = xr.load_datatree(path, engine="h5netcdf")
    personal = {fit.design.count_levels(dim) for dim in ("subject", "visit", "form", "visit_form", "cell", "rating")}
    for group in tree.subtree:
        assert not {"subject", "visit", "form", "visit_form", "cell", "observation"} & set(group.sizes)
        assert not personal & set(group.sizes.values())
    with h5netcdf.File(path) as file:
        header = json.loads(file.attrs["ccttools"])
    assert header["ratings"]["roles"]["subject"]["labels"] == [""]
    assert header["record"]["notes"] == []


def test_file_without_subjects_contains_no_date(fit, longitudinal_data, tmp_path):
    dates = {k: f"2026-0{k}-15" for k in (1, 2, 3)}
    ratings = hospital.read_ratings(longitudinal_data[0].assign(occasion=longitudinal_data[0]["occasion"].map(dates)))
    dated = fit.model.fit(ratings, draws=50, chains=1, seed=1, progress=False)
    dated.save(tmp_path / "scorer.nc", subjects=False)
    assert not re.search(rb"2026-0\d", (tmp_path / "scorer.nc").read_bytes())
    form = longitudinal_data[1].query("subject == 'patient-001'").assign(occasion="2026-04-15")
    assert cct.load(tmp_path / "scorer.nc").score_new(form)["occasion"].tolist() == ["2026-04-15"]


def test_a_file_without_subjects_scores_new_ones_as_the_full_fit_does(output_directory, fit, longitudinal_data):
    scorer, forms = cct.load(output_directory / "scorer.nc"), longitudinal_data[1].query("subject > 'patient-033'")
    pd.testing.assert_frame_equal(scorer.score_new(forms), fit.score_new(forms), atol=1e-4)
    pd.testing.assert_frame_equal(scorer.raters(), fit.raters().drop(columns="n_ratings"))
    with pytest.raises(cct.ModelError, match="saved with subjects=False"):
        scorer.scores()


@pytest.mark.parametrize(
    ("effects", "reason"),
    [("rare", "rare is yes has 4 subjects"), ("flag", "flag is 1 has 4"), ("ward * half", "ward is .* and half is")],
)
def test_a_small_group_is_not_saved_without_subjects(longitudinal_data, effects, reason):
    frame = longitudinal_data[0]
    rare, half = frame["subject"] < "patient-004", frame["subject"] < "patient-006"
    ratings = hospital.read_ratings(frame.assign(rare=np.where(rare, "yes", "no"), flag=rare * 1, half=half))
    validate_group_sizes(cct.grm(subject_effects="ward + half"), ratings)
    with pytest.raises(cct.ModelError, match=reason):
        validate_group_sizes(cct.grm(subject_effects=effects), ratings)


def test_an_occasion_with_few_subjects_is_a_small_group():
    with pytest.raises(cct.ModelError, match="the occasion is 1 has 4 subjects"):
        validate_group_sizes(cct.grm(), designs.read_frame(designs.build_visit_table(subjects=5)))


def test_subject_page_names_no_other_subject_or_rater(fit, output_directory, tmp_path):
    assert (
        main(["page", str(output_directory / "fit.nc"), "patient-007", "--out", str(tmp_path / "page.html"), "--quiet"])
        == 0
    )
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert set(re.findall(r"patient-\d+|nurse\d", page)) == {"patient-007"}
    assert "Change since the previous visit" in page
    assert len(fit.plot.trajectories(["patient-007", "patient-008"]).axes) == 2


def test_the_commands_write_the_change(output_directory, fit, longitudinal_data, later_scores, tmp_path, capsys):
    np.testing.assert_allclose(pd.read_csv(output_directory / "change.csv")["mean"], fit.change()["mean"])
    assert "Change from the first visit to the last" in (output_directory / "report.html").read_text(encoding="utf-8")
    longitudinal_data[1].to_csv(tmp_path / "new.csv", index=False)
    command = ["score", str(output_directory / "fit.nc"), str(tmp_path / "new.csv")]
    assert main([*command, "--out", str(tmp_path / "scored")]) == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scored" / "scores.csv")["mean"], later_scores["mean"])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scored" / "change.csv")["mean"], later_scores["change"].dropna())
    assert main([*command, "--out", str(output_directory)]) == 2
    assert "would be lost" in capsys.readouterr().err
    (tmp_path / "scored" / "change.csv").chmod(0o600)
    assert main([*command, "--out", str(tmp_path / "scored")]) == 0
    assert (tmp_path / "scored" / "change.csv").stat().st_mode & 0o777 == 0o600
    (tmp_path / "scored" / "change.csv").write_text("user data")
    assert main([*command, "--out", str(tmp_path / "scored")]) == 2
    assert "Cannot replace change.csv" in capsys.readouterr().err
    assert (tmp_path / "scored" / "change.csv").read_text() == "user data"


def test_transformer_fits_only_the_training_subjects(fit, longitudinal_data):
    ratings, ids = hospital.read_ratings(longitudinal_data[0]), pd.Series(longitudinal_data[2].index[:30])
    options = {"draws": 100, "chains": 2, "seed": 1}
    transformer = clone(cct.ScoreTransformer(ratings, fit.model, options)).fit(ids[:24])
    assert transformer.fit_.ratings.labels["subject"].tolist() == ids[:24].tolist()
    features = transformer.transform(ids[::-1])
    assert features.columns.tolist() == ["overall_mean", "overall_sd"]
    assert np.corrcoef(features["overall_mean"].sort_index(), fit.scores().query("occasion == 3")["mean"])[0, 1] > 0.97
