"""Fits of combined features recover what a simulator that uses no part of ccttools put in."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from tests.designs import read_frame

OPTIONS = {"seed": 1, "cores": 1, "progress": False}
THRESHOLDS = np.array([-2.0, 0.0, 2.0])


def draw_ratings(rng, truth, rater_count, raters_per_visit, culture=None):
    """`truth` is by subject, occasion, item and culture. Each visit has random raters, who differ in severity."""
    panels = rng.random((*truth.shape[:2], rater_count)).argsort(2)[..., :raters_per_visit]
    subject, occasion, item, slot = np.indices((*truth.shape[:3], raters_per_visit)).reshape(4, -1)
    rater = panels[subject, occasion, slot]
    location = truth[subject, occasion, item, 0 if culture is None else culture[rater]]
    location = location - rng.normal(0, 0.5, rater_count)[rater] + rng.logistic(size=rater.size)
    columns = {"subject": subject, "occasion": occasion + 1, "item": item, "rater": rater}
    table = pd.DataFrame(columns | {"rating": np.digitize(location, THRESHOLDS)})
    return table if truth.shape[1] > 1 else table.drop(columns="occasion")


def compare_with_truth(name, table, expected):
    """Return the correlation of `table`'s means with `expected`, and the proportion that its intervals cover."""
    correlation = np.corrcoef(table["mean"], expected)[0, 1]
    coverage = ((table["lower"] < expected) & (expected < table["upper"])).mean()
    print(f"{name}: correlation {correlation:.2f}, coverage {coverage:.2f}")
    return correlation, coverage


def test_the_default_model_recovers_cultures_and_their_scores(tmp_path):
    rng, culture = np.random.default_rng(1), np.repeat([0, 1], [7, 5])
    score = rng.normal(size=(60, 1)) + rng.normal(0, 0.6, (60, 1)) * [1, -1]
    profile = np.linspace(-0.6, 0.6, 5)[:, None] * [1, -1]
    truth = 1.5 * score[:, None, None] + profile + rng.normal(0, 0.5, (60, 1, 5, 1))
    table = draw_ratings(rng, truth, culture.size, 6, culture)
    fit = cct.fit(read_frame(table), cultures=2, **OPTIONS)
    print(fit)
    assert fit.converged
    np.testing.assert_array_equal(fit.cultures().query("probability > 0.9")["culture"], culture + 1)
    for k, expected in {None: score.mean(1), 1: score[:, 0], 2: score[:, 1]}.items():
        correlation, coverage = compare_with_truth(f"culture {k}", fit.scores(culture=k), expected)
        assert correlation > 0.85 and coverage > 0.75

    # A copy of a subject's ratings gives that subject's score.
    new = fit.score_new(table.query("subject == 0").assign(subject=1000)).iloc[0]
    fitted = fit.scores().iloc[0]
    print(new, fitted)
    assert abs(new["mean"] - fitted["mean"]) < 0.5 * fitted["sd"]
    assert new["sd"] == pytest.approx(fitted["sd"], rel=0.2)
    fit.report(tmp_path / "report.html")
    assert "culture 2 has 5 raters" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_unknown_constructs_are_recovered_over_time_and_in_groups():
    rng, group = np.random.default_rng(1), np.arange(80) % 8
    cholesky, step = np.linalg.cholesky([[1, 0.3], [0.3, 1]]), np.array([-0.5, 0.2])
    level = rng.normal(0, 0.6, (8, 2))
    deviation = (rng.normal(size=(80, 3, 2)) * [[1], [0.5], [0.5]]).cumsum(1)
    score = ((level - level.mean(0))[group, None] + deviation) @ cholesky.T + np.arange(3)[:, None] * step
    loading = np.repeat([[1.8, 0], [0, 1.4]], 3, axis=0)
    table = draw_ratings(rng, (score @ loading.T)[..., None], 6, 2)
    model = cct.Model(cct.Factors(2, groups="ward", residual=False), cct.SharedThresholds(), [cct.Shift()])
    fit = model.fit(read_frame(table.assign(ward=group[table["subject"]])), **OPTIONS)
    print(fit, fit.effects(), fit.population(), sep="\n")
    assert fit.converged
    constructs = {frozenset(items): name for name, items in fit.structure().items()}
    assert constructs.keys() == {frozenset({0, 1, 2}), frozenset({3, 4, 5})}
    for k, name in enumerate(constructs[frozenset(items)] for items in ({0, 1, 2}, {3, 4, 5})):
        scores = fit.scores().query("construct == @name")
        correlation, coverage = compare_with_truth(name, scores, score[..., k].ravel())
        assert correlation > 0.85 and coverage > 0.75
        steps = fit.effects().query(f"on == '{name}_change'")
        assert len(steps) == 2 and (abs(steps["mean"] - step[k]) < 3 * steps["sd"]).all()


def test_a_network_is_recovered_over_time():
    rng = np.random.default_rng(1)
    partial = 0.4 * (np.eye(4, k=1) + np.eye(4, k=-1))
    cholesky = 1.5 * np.linalg.cholesky(np.linalg.inv(np.eye(4) - partial))
    innovation = np.sqrt(0.6) * rng.normal(size=(80, 1, 4)) + np.sqrt(0.4) * rng.normal(size=(80, 3, 4))
    truth = innovation @ cholesky.T + np.array([1, 0, -1])[:, None]  # all items fall, which is no edge
    model = cct.Model(cct.Network(), cct.SharedThresholds(), [cct.Shift()])
    fit = model.fit(read_frame(draw_ratings(rng, truth[..., None], 6, 3)), **OPTIONS)
    network, share = fit.network(), fit.population().set_index("parameter").loc["truth_lasting_share"]
    print(fit, network, share, sep="\n")
    assert fit.converged
    assert (abs(network["mean"] - partial[np.triu_indices(4, 1)]) < 3 * network["sd"]).all()
    assert abs(share["mean"] - 0.6) < 3 * share["sd"]
    correlation, _ = compare_with_truth("partial correlations", network, partial[np.triu_indices(4, 1)])
    assert correlation > 0.8


def test_each_visits_class_is_recovered():
    rng, accuracy = np.random.default_rng(1), np.array([0.9, 0.85, 0.6, 0.5, 0.4])
    true_class = rng.integers(3, size=(60, 3))
    subject, occasion, rater = np.indices((60, 3, 5)).reshape(3, -1)
    error = rng.integers(1, 3, rater.size) * (rng.random(rater.size) > accuracy[rater])
    table = pd.DataFrame({"subject": subject, "occasion": occasion + 1, "rater": rater})
    ratings = read_frame(table.assign(rating=(true_class[subject, occasion] + error) % 3), scale="nominal")
    fit = cct.fit(ratings, **OPTIONS)
    key = fit.consensus()
    is_right, majority_is_right = ((key[name] == true_class.ravel()).fillna(False) for name in ("answer", "majority"))
    print(fit, is_right.mean(), majority_is_right.mean(), key["prob_answer"].mean())
    assert fit.converged
    assert is_right.mean() > majority_is_right.mean()
    assert abs(is_right.mean() - key["prob_answer"].mean()) < 3 * is_right.std() / np.sqrt(len(key))
