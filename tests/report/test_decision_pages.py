"""The decision tables, figures and pages on each kind of fit. The draws come from the priors."""

import base64
import re
from functools import cache, partial
from html import unescape

import numpy as np
import pytest

import ccttools as cct
from ccttools.checks import Checks
from ccttools.report import change, write_rater_page, write_report
from tests import designs
from tests.plots.edge_cases import ACCENTED, MARKUP, MATH, get_edge_case_fit
from tests.report.test_report import extract_section, parse_table_rows
from tests.storage import stored
from tests.unsampled import build_prior_fit

build_default = partial(cct.default_model, subject_effects="group")
MIXED_SCALES = partial(designs.build_ratings, [2, 3, 5, 5, 4, 3])
# By name: a function from the ratings to the model, and one that makes the ratings.
WITH_SCORES = {
    "reversed constructs": (
        partial(build_default, factors=designs.TWO_CONSTRUCTS),
        lambda: designs.read_frame(designs.build_table(), reverse=["i1"]),
    ),
    "over time": (build_default, lambda: designs.read_frame(designs.build_visit_table(subjects=6))),
    "Rasch with facets": (
        lambda ratings: cct.make_rasch_model(subject_effects="group"),
        lambda: designs.read_frame(designs.build_task_table(), facets="task"),
    ),
    "mixed scales": (build_default, MIXED_SCALES),
    "continuous": (build_default, designs.build_continuous_ratings),
}
WITHOUT_SCORES = {
    "ltrm": (lambda ratings: cct.ltrm(), partial(designs.build_ratings, subjects=1, raters=4, noise=1)),
    "cultures": (lambda ratings: cct.ltrm(cultures=2), partial(designs.build_ratings, subjects=1, raters=4, noise=1)),
    "classes": (lambda ratings: cct.dawid_skene(), partial(designs.build_ratings, 3)),
}


@cache
def get_fit(kind):
    build_model, make_ratings = (WITH_SCORES | WITHOUT_SCORES)[kind]
    ratings = make_ratings()
    return build_prior_fit(build_model(ratings), ratings, draws=20)


def read_visible_text(path):
    """Return the page with the text of its SVG images."""
    page = path.read_text(encoding="utf-8")
    images = [base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    return unescape(re.sub(r'base64,[^"]+', "", page) + "".join(re.findall(r"<text.*?</text>", "".join(images))))


@pytest.mark.parametrize("kind", WITH_SCORES)
def test_a_fit_with_scores_has_every_section(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(change, "build_change_section", lambda *arguments: ())  # it compiles a sampler
    fit, path = get_fit(kind), tmp_path / "report.html"
    write_report(fit, path, cutoffs=[2, 2.5], labels=["low", MARKUP, "high"], checks=Checks([]))
    ranking, levels = fit.rank_groups("group"), fit.classify_subjects([2, 2.5])
    assert [row[0] for row in parse_table_rows(extract_section(path, "ranking"))] == ranking["group"].tolist()
    assert ranking.groupby("construct")["prob_best"].sum().tolist() == pytest.approx(
        [1] * ranking["construct"].nunique()
    )
    np.testing.assert_allclose(levels["prob_2"], fit.scores(2.5)["prob_above"])
    assert "Wrongly above" in extract_section(path, "decisions")
    assert MARKUP not in path.read_text(encoding="utf-8")
    assert ('id="wright-map"' in path.read_text(encoding="utf-8")) == (kind != "continuous")
    assert "Infit" in extract_section(path, "training")
    assert len(parse_table_rows(extract_section(path, "agreement"))) == len(fit.ratings.compute_agreement())


@pytest.mark.parametrize("kind", [*WITH_SCORES, "ltrm"])
def test_a_rater_page_names_no_other_rater(kind, tmp_path):
    fit, path = get_fit(kind), tmp_path / "page.html"
    table = fit.summarize_raters()
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    np.testing.assert_allclose(table["points"], fit.raters().query("parameter == 'rater_shift'")["points"], atol=1e-5)
    write_rater_page(fit, "r1", path)
    assert set(re.findall(r"\br\d\b", read_visible_text(path))) == {"r1"}
    assert len(parse_table_rows(extract_section(path, "worth-a-second-look"))) == 5


@pytest.mark.parametrize("kind", WITHOUT_SCORES)
def test_a_consensus_model_rejects_decisions_about_scores(kind):
    fit = get_fit(kind)
    for call in (
        partial(fit.rank_groups, "group"),
        partial(fit.compare_groups, "group", "x", "y"),
        partial(fit.classify_subjects, 2),
        partial(fit.summarize_classification, 2),
        fit.plot.draw_wright_map,
    ):
        with pytest.raises(cct.ModelError, match="no scores"):
            call()
    with pytest.raises(cct.ModelError, match="unordered classes" if kind == "classes" else "model with scores"):
        fit.summarize_raters(fit.ratings)


def test_other_inapplicable_calls_are_rejected(tmp_path):
    without_subjects, path = cct.load(stored.DATA_DIRECTORY / "format-2-without-subjects.nc"), tmp_path / "page.html"
    assert get_fit("cultures").summarize_raters()[["fair_average", "infit"]].isna().all().tolist() == [True, False]
    for call, message in [
        (partial(write_rater_page, get_fit("cultures"), "r1", path), "several cultures"),
        (partial(write_rater_page, get_fit("classes"), "r1", path), "unordered classes"),
        (partial(write_rater_page, get_fit("ltrm"), "Ann", path), "no rater 'Ann'"),
        (get_fit("continuous").plot.draw_wright_map, "ordered categories"),
        (get_fit("reversed constructs").plot.draw_wright_map, "pass construct="),
        (partial(get_fit("Rasch with facets").rank_groups, "task"), "is a facet"),
        (partial(write_report, get_fit("ltrm"), path, labels=["a", "b"]), "requires cutoffs"),
        (partial(write_rater_page, without_subjects, "r1", path), "subjects=False"),
        (without_subjects.summarize_raters, "subjects=False"),
        (partial(without_subjects.rank_groups, "group"), "subjects=False"),
        (partial(without_subjects.compare_groups, "group", "x", "y"), "subjects=False"),
        (partial(without_subjects.classify_subjects, 2), "subjects=False"),
        (partial(without_subjects.summarize_classification, 2), "subjects=False"),
    ]:
        with pytest.raises((cct.ModelError, cct.DataError), match=message):
            call()
    assert not path.exists()


def test_labels_on_a_rater_page_stay_text(tmp_path):
    write_rater_page(get_edge_case_fit(), MARKUP, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert MARKUP not in page and "<b>x</b>" not in page and ACCENTED not in page
    assert {MATH, "<b>x</b>"} <= {row[0] for row in parse_table_rows(extract_section(tmp_path / "page.html", "items"))}
