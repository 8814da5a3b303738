"""A fit with benchmarks that are 1 logit more severe than the population of raters, from an independent simulator."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from tests.administrations import THRESHOLDS, Exam, build_model, read_table

ITEMS, STANDARD = np.arange(5), 1.0  # the benchmarks' severity


@pytest.fixture(scope="module")
def exam():
    exam = Exam(seed=2)
    exam.table, exam.score = exam.administer(ITEMS, range(6), 150, prefix="essay")
    location = exam.intercept[ITEMS] + np.outer(exam.score[:30], exam.loading[ITEMS]) - STANDARD
    agreed = np.digitize(location + exam.rng.logistic(size=location.shape) / 3, THRESHOLDS)
    exam.known = pd.DataFrame(agreed, [f"essay{k:03}" for k in range(30)], [f"i{k}" for k in ITEMS])
    return exam


@pytest.fixture(scope="module")
def fit(exam, tmp_path_factory):
    path, model = tmp_path_factory.mktemp("known") / "fit.nc", build_model()
    model.replace(terms=cct.KnownRatings(exam.known)).fit(read_table(exam.table), seed=1, progress=False).save(path)
    return cct.load(path)


def test_points_follow_the_benchmarks(exam, fit):
    shift = fit.population().set_index("parameter").loc["known_shift"]
    assert abs(shift["mean"] - (STANDARD - exam.severity[:6].mean())) < 3 * shift["sd"] < 0.6
    scores, expected = fit.scores(), exam.compute_points(exam.score, ITEMS, STANDARD)
    assert abs((scores["points"] - expected).mean()) < 0.1 < abs((scores["raw_mean"] - expected).mean())
    assert scores["sd"][:30].mean() < 0.8 * scores["sd"][30:].mean()


def test_a_fit_is_checked_and_reported(fit, tmp_path):
    assert fit.check()["sampling"].status == "pass"
    fit.report(tmp_path / "report.html")
    assert "standard of 150 known ratings" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "log_likelihood" in fit.extend("log_likelihood", "log_prior", draws=40).children


def test_a_file_without_subjects_keeps_the_standard_and_no_benchmark(exam, fit, tmp_path):
    fit.save(tmp_path / "scorer.nc", subjects=False)
    assert b"essay0" not in (tmp_path / "scorer.nc").read_bytes()
    table = exam.table.query("subject == 'essay100'").assign(subject="new")
    new = cct.load(tmp_path / "scorer.nc").score_new(table)
    assert new["points"][0] == pytest.approx(fit.scores()["points"][100], abs=0.05)
