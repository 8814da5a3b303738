"""Ranking and classification, on constructed draws of the points."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ccttools as cct
from tests import designs
from tests.unsampled import build_prior_fit


def build_fit(frame, subject="subject", **options):
    ratings = cct.Ratings.from_long(frame, subject=subject, item="item", rater="rater", scale=range(1, 6))
    return build_prior_fit(cct.Model(cct.Factors(**options), cct.SharedThresholds()), ratings, draws=4)


def set_points(fit, points):
    """`points` are by draw and subject."""
    return replace(fit, cache={"average_ratings": xr.Dataset({"points": (("d", "s", "c"), points[..., None])})})


def build_crossed_table(prompts, systems):
    frame = designs.build_table(subjects=prompts * systems, items=2, raters=2)
    prompt, system = np.divmod(frame["subject"].str[1:].astype(int), systems)
    return frame.assign(prompt=prompt, system=system.map("M{}".format))


@pytest.fixture(scope="module")
def grouped_fit():
    """Subject k is in group "xyz"[k % 3]."""
    return build_fit(designs.build_table(subjects=6, items=2), effects="group")


def test_ranks_and_ties_follow_their_definitions(grouped_fit):
    by_group = np.array([[3, 2, 1]] * 5 + [[1, 2, 3]] * 2 + [[2, 2, 1]] * 3, dtype=float) + 1
    fit = set_points(grouped_fit, np.hstack([by_group - 0.5, by_group + 0.5]))
    table = fit.rank_groups("group", ci_prob=0.5)
    assert table[["group", "rank", "rank_lower", "rank_upper"]].to_numpy().tolist() == [
        ["x", 1, 1, 2],
        ["y", 2, 1, 2],
        ["z", 3, 3, 3],
    ]
    assert table["mean"].tolist() == pytest.approx([3.3, 3.0, 2.4])
    assert table["prob_best"].tolist() == pytest.approx([0.65, 0.15, 0.2])
    assert table["raw_mean"].tolist() == pytest.approx(
        fit.ratings.to_frame().groupby("group")["rating"].mean().tolist()
    )
    lowest = fit.rank_groups("group", best="lowest")
    assert (lowest["group"].tolist(), lowest["prob_best"].tolist()) == (["z", "y", "x"], [0.8, 0, 0.2])
    row = fit.compare_groups("group", "z", "x").iloc[0]
    assert (row["mean"], row["prob_greater"], row["paired_by"]) == (pytest.approx(-0.9), 0.2, None)


def test_population_intervals_have_the_width_of_t_intervals():
    """Their bounds differ, because the bootstrap keeps the skewness of the sample."""
    fit = build_fit(designs.build_table(subjects=24, items=2), effects="group")
    values = np.random.default_rng(0).normal(3, 0.4, 24)
    table = set_points(fit, np.tile(values, (20_000, 1))).rank_groups("group", population=True).set_index("group")
    for offset, group in enumerate("xyz"):
        expected = 2 * stats.t.ppf(0.95, 7) * stats.sem(values[offset::3])
        assert table.loc[group, "upper"] - table.loc[group, "lower"] == pytest.approx(expected, rel=0.05)


def test_population_ranking_matches_the_published_bootstrap(shared_data):
    frame = pd.read_csv(shared_data / "summeval_judges.csv").query("rater in ['e1', 'e2', 'e3']")
    fit = build_fit(
        frame.assign(rating=frame["coherence"], item="coherence"), ["document", "system"], groups=["document", "system"]
    )
    means = fit.ratings.codes.groupby("subject")["category"].mean().to_numpy() + 1
    fit = set_points(fit, np.tile(means, (4000, 1)))
    table = fit.rank_groups("system", population=True, ci_prob=0.95).set_index("group").loc[["M22", "M0", "M23"]]
    assert table.loc["M22", ["mean", "sd"]].tolist() == pytest.approx([4.18, 0.0689], abs=0.004)
    assert table["prob_best"].tolist() == pytest.approx([0.42, 0.30, 0.28], abs=0.03)
    row = fit.compare_groups("system", "M22", "M23", population=True).iloc[0]
    assert (row["mean"], row["sd"]) == pytest.approx((0.0167, 0.0821), abs=0.004)  # unpaired, the SD is 0.0991


@pytest.mark.parametrize(("groups", "difference", "count"), [(["prompt", "system"], 0.25, 6), (["system"], -0.05, 12)])
def test_only_a_modelled_crossed_column_restricts_a_comparison(groups, difference, count):
    frame = build_crossed_table(12, 2).query("system == 'M0' or prompt < 6")
    fit = build_fit(frame, ["prompt", "system"], groups=["system"], effects="C(prompt)" if len(groups) > 1 else None)
    subjects = fit.ratings.build_subject_table()
    points = 2 + 0.1 * subjects["prompt"] + 0.25 * (subjects["system"] == "M1")
    row = set_points(fit, np.tile(points, (4, 1))).compare_groups("system", "M1", "M0").iloc[0]
    assert row[["mean", "paired_by", "n_subjects_a", "n_subjects_b"]].tolist() == [
        pytest.approx(difference),
        "prompt",
        6,
        count,
    ]


def test_unlinked_and_unmodelled_groups_are_marked():
    frame = build_crossed_table(6, 2)
    linked = build_fit(frame, ["prompt", "system"], groups=["system"]).rank_groups("system")
    assert not linked["rests_on_prior"].any() and "note" not in linked
    fit = build_fit(frame.assign(rater=frame["rater"] + frame["system"]), ["prompt", "system"])
    for table in (fit.rank_groups("system"), fit.compare_groups("system", "M0", "M1")):
        assert table["rests_on_prior"].all() and "shrunk" in table["note"][0]


def test_classification_matches_normal_posteriors():
    fit = build_fit(designs.build_table(subjects=5, items=2))
    means, rng = 3 + np.array([-1, -0.2, 0.1, 0.5, 1.5]), np.random.default_rng(0)
    quantiles = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    fit = set_points(fit, means + 0.5 * rng.permuted(np.tile(quantiles[:, None], 5), axis=0))
    row = fit.summarize_classification(3).iloc[0]
    assert row[["accuracy", "consistency", "false_passes", "false_fails", "n_passed"]].tolist() == pytest.approx(
        [0.81039, 0.74935, 0.58075, 0.36733, 3], abs=1e-4
    )
    table = fit.classify_subjects([2.5, 3.6], labels=["fail", "pass", "merit"])
    expected = np.diff(stats.norm.cdf([[-np.inf, 2.5, 3.6, np.inf]], means[:, None], 0.5))
    np.testing.assert_allclose(table[["prob_fail", "prob_pass", "prob_merit"]], expected, atol=1e-4)
    np.testing.assert_allclose(table["probability"], expected.max(1), atol=1e-4)
    assert table["level"].tolist() == ["fail", "pass", "pass", "pass", "merit"]


def test_a_score_at_the_cutoff_passes_and_errors_are_counted_per_draw(grouped_fit):
    fit = set_points(grouped_fit, np.repeat([[3.0], [3.0], [3.0], [2.0]], 6, axis=1).repeat(10, axis=0))
    assert fit.classify_subjects(3)["level"].tolist() == [1] * 6
    row = fit.summarize_classification(3).iloc[0]
    assert row[["false_passes", "false_passes_lower", "false_passes_upper"]].tolist() == [1.5, 0, 6]


def test_over_time_the_latest_visit_counts_unless_an_occasion_is_named():
    ratings = designs.read_frame(designs.build_visit_table(subjects=6))
    fit = build_prior_fit(cct.default_model(ratings, subject_effects="group"), ratings, draws=10)
    scores = fit.scores(2.5).assign(
        group=lambda table: table["subject"].str[1:].astype(int).mod(3).map("xyz".__getitem__)
    )
    assert len(fit.classify_subjects(2.5)) == len(scores)
    for occasion, rows in ((None, scores.groupby("subject").tail(1)), (2, scores.query("occasion == 2"))):
        means = fit.rank_groups("group", occasion=occasion).set_index("group")["mean"].to_dict()
        assert means == pytest.approx(rows.groupby("group")["points"].mean().to_dict())
        accuracy = fit.summarize_classification(2.5, occasion=occasion)["accuracy"].item()
        assert accuracy == pytest.approx(np.maximum(rows["prob_above"], 1 - rows["prob_above"]).mean())


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("rank_groups", ["ward"], {}, "no column 'ward'.*subject_effects='ward'"),
        ("rank_groups", [["group"]], {}, "name of one column"),
        ("rank_groups", ["role"], {}, "one value for each subject"),
        ("rank_groups", ["group"], {"best": "top"}, "best must be"),
        ("rank_groups", ["group"], {"occasion": 1}, "name occasions"),
        ("rank_groups", ["subject"], {"population": True}, "at least 2 subjects per group"),
        ("compare_groups", ["group", "x", "w"], {}, "no group 'w' in column 'group'"),
        ("compare_groups", ["group", "x", "x"], {}, "different groups"),
        ("classify_subjects", [[]], {}, "one or more numbers"),
        ("classify_subjects", ["3"], {}, "one or more numbers"),
        ("classify_subjects", [[3, 2]], {}, "strictly increasing"),
        ("classify_subjects", [[2, np.nan]], {}, "lies outside"),
        ("classify_subjects", [3], {"labels": ["pass"]}, "2 distinct names"),
        ("classify_subjects", [3], {"labels": [1, "1"]}, "2 distinct names"),
        ("summarize_classification", [9], {}, "lies outside"),
        ("summarize_classification", [3], {"ci_prob": 90}, "ci_prob"),
    ],
)
def test_invalid_arguments_are_rejected(grouped_fit, name, arguments, options, message):
    with pytest.raises((cct.ModelError, cct.DataError), match=message):
        getattr(grouped_fit, name)(*arguments, **options)
