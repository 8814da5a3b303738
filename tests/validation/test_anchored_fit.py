"""Two administrations from an independent simulator. The second has grown, and has severer and drifting raters."""

import numpy as np
import pytest

import ccttools as cct
from tests.administrations import Exam, build_model, read_table

EARLIER_ITEMS, LATER_ITEMS = np.arange(6), np.arange(2, 8)


@pytest.fixture(scope="module")
def exam():
    exam = Exam(seed=1, late_severity=0.7)
    exam.earlier = exam.administer(EARLIER_ITEMS, range(8), 300, prefix="first")
    exam.later = exam.administer(LATER_ITEMS, range(3, 11), 300, 0.5, prefix="second", rater_drift={5: 1.2})
    return exam


@pytest.fixture(scope="module")
def fit(exam, tmp_path_factory):
    directory = tmp_path_factory.mktemp("anchors")
    build_model().fit(read_table(exam.earlier[0]), seed=1, progress=False).save(directory / "first.nc", subjects=False)
    earlier = cct.load(directory / "first.nc")
    cct.fit(read_table(exam.later[0]), anchors=earlier, seed=1, progress=False).save(directory / "second.nc")
    return cct.load(directory / "second.nc")


def test_growth_is_recovered(fit):
    population = fit.population().set_index("parameter")
    assert fit.converged
    for name, expected in {"cohort_mean[overall]": 0.5, "cohort_sd[overall]": 1.0}.items():
        assert abs(population.loc[name, "mean"] - expected) < 3 * population.loc[name, "sd"]
    assert population.loc["cohort_mean[overall]", "lower"] > 0
    # The sampling errors of the two cohorts' means are a lower bound.
    assert population.loc["cohort_mean[overall]", "sd"] > np.sqrt(2 / 300)


def test_points_refer_to_the_earlier_panel(exam, fit):
    expected = exam.compute_points(exam.later[1], LATER_ITEMS, exam.severity[:8].mean())
    scores = fit.scores()
    assert abs((scores["points"] - expected).mean()) < min(0.1, abs((scores["raw_mean"] - expected).mean()))
    assert 0.8 < ((scores["points_lower"] < expected) & (expected < scores["points_upper"])).mean() < 0.98


def test_the_check_finds_the_drifted_rater(fit):
    checks = fit.check()
    table = checks["anchor_drift"].table
    assert len(table) == 4 + 5
    assert table.query("status != 'pass'")[["facet", "label", "status"]].values.tolist() == [["rater", "r05", "fail"]]
    assert abs(table["displacement"][0] - 1.2) < 3 * table["se"][0]
    assert checks["anchor_drift"].plot().axes


def test_a_file_without_subjects_scores_on_the_earlier_scale(exam, fit, tmp_path):
    fit.save(tmp_path / "scorer.nc", subjects=False)
    content = (tmp_path / "scorer.nc").read_bytes()
    assert b"first0" not in content
    assert b"second0" not in content
    table = exam.later[0].query("subject == 'second007'")
    new = cct.load(tmp_path / "scorer.nc").score_new(table.assign(subject="new")).iloc[0]
    fitted = fit.scores().set_index("subject").loc["second007"]
    assert new["mean"] == pytest.approx(fitted["mean"], abs=0.1)
    assert new["points"] == pytest.approx(fitted["points"], abs=0.05)


def test_the_report_names_the_anchors(fit, tmp_path):
    fit.report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "4 of 6 items and 5 of 8 raters" in text
    assert "have changed since the earlier ratings" in text
