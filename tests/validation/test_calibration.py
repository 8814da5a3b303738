"""Calibration of intervals and predictions under rater effects. The data are simulated without ccttools."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct

pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
ITEMS, THRESHOLDS = 6, np.array([-2.7, -0.9, 0.9, 2.7])
# Proportions over many subjects and data sets need fewer draws than any one interval does.
SHORT = {"draws": 200, "tune": 60, "chains": 2, "progress": False}


def simulate_ratings(rng, subjects, raters, per_subject):
    """The halo's SD is half of the SD that scores give the truths, as the default prior expects."""
    score, loading = rng.normal(size=subjects), rng.uniform(1.2, 2.2, ITEMS)
    truth = rng.normal(0, 0.7, ITEMS) + score[:, None] * loading + rng.normal(0, 0.4, (subjects, ITEMS))
    s, k, i = np.indices((subjects, per_subject, ITEMS)).reshape(3, -1)
    r = (s + k) % raters
    halo = rng.normal(0, 0.5 * np.sqrt((loading**2).mean()), (subjects, raters))
    shift, bias = rng.normal(0, 0.7, raters), rng.normal(0, 0.3, (raters, ITEMS))
    scale, competence = rng.lognormal(0, 0.2, (2, raters))
    latent = truth[s, i] + halo[s, r] - shift[r] - bias[r, i] + rng.logistic(size=s.size) / competence[r]
    rating = 1 + (latent[:, None] > scale[r, None] * THRESHOLDS).sum(1)
    return pd.DataFrame({"subject": s, "item": i, "rater": r, "rating": rating}), score


def read_ratings(table):
    return cct.Ratings.from_long(table, subject="subject", item="item", rater="rater", scale=range(1, 6))


@pytest.mark.parametrize("per_subject", [3, 1])
def test_intervals_cover_true_scores_under_a_halo(per_subject):
    coverage = {"default": [], "without halo": []}
    for seed in range(12):
        table, score = simulate_ratings(np.random.default_rng([per_subject, seed]), 100, 10, per_subject)
        default = cct.default_model(read_ratings(table))
        without = default.replace(raters=[effect for effect in default.raters if not isinstance(effect, cct.Halo)])
        for name, model in zip(coverage, (default, without), strict=True):
            scores = model.fit(read_ratings(table), seed=seed, **SHORT).scores()
            coverage[name].append(((scores["lower"] < score) & (score < scores["upper"])).mean())
    for name, coverages in coverage.items():
        print(
            f"\n{per_subject} per subject, {name}: "
            f"{np.mean(coverages):.3f} (SE {np.std(coverages, ddof=1) / 12**0.5:.3f})"
        )
    assert 0.87 <= np.mean(coverage["default"]) <= 0.93


def test_predictions_for_a_fourth_rater_are_calibrated():
    """The randomized probability integral transform (PIT) of a calibrated prediction is uniform."""
    pit_values, n = [], 40
    for seed in range(n):
        rng = np.random.default_rng([4, seed])
        table = simulate_ratings(rng, 40, 4, 4)[0]
        fitted, new = table[table["rater"] < 3], table[table["rater"] == 3]
        probabilities = cct.fit(read_ratings(fitted), seed=seed, **SHORT).predict(new).to_numpy()
        observed = np.arange(len(new)), new["rating"].to_numpy() - 1
        pit_values.append(probabilities.cumsum(1)[observed] - rng.random(len(new)) * probabilities[observed])
    for level in (0.5, 0.8, 0.9):
        inside = (np.abs(np.array(pit_values) - 0.5) < level / 2).mean(1)
        error = inside.std(ddof=1) / n**0.5
        print(f"\ncentral {level:.0%}: holds {inside.mean():.3f} (SE {error:.3f})")
        assert abs(inside.mean() - level) < 3 * error


def simulate_reconciled(rng, procedure, subjects=150, raters=3):
    """While ratings differ by over 2, resample them all ("resample") or move the furthest toward the median ("adjust").

    Two items are mostly in the highest category.
    """
    score = rng.normal(size=subjects)
    truth = score[:, None] * rng.uniform(0.8, 1.4, ITEMS) + rng.normal(0, 0.7, (subjects, ITEMS)) + [5, 5, 0, 0, 0, 0]
    latent = truth[..., None] + rng.normal(0, 0.5, (subjects, 1, raters)) + rng.normal(0, 0.7, raters)
    rating = np.digitize(latent + rng.logistic(size=latent.shape), THRESHOLDS / 2)
    while (wide := np.ptp(rating, axis=2, keepdims=True) > 2).any():
        deviation = rating - np.median(rating, axis=2, keepdims=True).astype(int)
        moved = rating - np.sign(deviation) * (abs(deviation) == abs(deviation).max(2, keepdims=True))
        resampled = np.digitize(latent + rng.logistic(size=latent.shape), THRESHOLDS / 2)
        rating = np.where(wide, resampled if procedure == "resample" else moved, rating)
    s, i, r = np.indices(rating.shape).reshape(3, -1)
    return pd.DataFrame({"subject": s, "item": i, "rater": r, "rating": 1 + rating.ravel()}), score


@pytest.mark.parametrize("procedure", ["resample", "adjust"])
def test_intervals_cover_true_scores_from_reconciled_ratings(procedure):
    results = []
    for seed in range(12):
        table, score = simulate_reconciled(np.random.default_rng([6, seed]), procedure)
        default = cct.default_model(read_ratings(table))
        for response in (cct.Reconciled(within=2), cct.Ordinal()):
            fit = default.replace(response=response).fit(read_ratings(table), seed=seed, **SHORT)
            scores, is_default = fit.scores(), default.response == response
            coverage = ((scores["lower"] < score) & (score < scores["upper"])).mean()
            error, halo_sd = (scores["mean"] - score).std(), float(fit.idata["posterior"]["halo_sd"].mean())
            results.append(
                {
                    "response": repr(response),
                    "coverage": coverage,
                    "error": error,
                    "halo_sd": halo_sd,
                    "default": is_default,
                }
            )
    summary = pd.DataFrame(results).groupby("response").agg(["mean", "sem"])
    print(f"\n{procedure}\n{summary.round(3).to_string()}")
    assert summary.loc["Reconciled(within=2)", ("default", "mean")] == 1
    assert 0.87 <= summary.loc["Reconciled(within=2)", ("coverage", "mean")] <= 0.93


def simulate_crossed(rng, documents=30, systems=4, raters=3):
    """Summaries, whose scores and items both depend on their document and their system."""

    def draw_effects(groups, width, sd):
        values = rng.normal(0, sd, (groups, width))
        return values - values.mean(0)

    d, m = np.divmod(np.arange(documents * systems), systems)
    score = draw_effects(documents, 1, 0.7)[d, 0] + draw_effects(systems, 1, 0.8)[m, 0] + rng.normal(size=d.size)
    truth = score[:, None] * rng.uniform(1, 1.8, ITEMS) + draw_effects(documents, ITEMS, 0.5)[d]
    truth += draw_effects(systems, ITEMS, 0.7)[m] + rng.normal(0, 0.7 * np.exp(draw_effects(systems, ITEMS, 0.3))[m])
    s, r, i = np.indices((d.size, raters, ITEMS)).reshape(3, -1)
    latent = truth[s, i] + rng.normal(0, 0.7, (d.size, raters))[s, r] + rng.logistic(size=s.size)
    rating = 1 + (latent[:, None] > THRESHOLDS).sum(1)
    return pd.DataFrame(
        {"subject": s, "document": d[s], "system": m[s], "item": i, "rater": r, "rating": rating}
    ), score


def test_intervals_cover_true_scores_of_grouped_subjects(tmp_path):
    coverage = []
    for seed in range(12):
        table, score = simulate_crossed(np.random.default_rng([5, seed]))
        fit = cct.fit(read_ratings(table), groups=["document", "system"], seed=seed, **SHORT)
        scores = fit.scores()
        coverage.append(((scores["lower"] < score) & (score < scores["upper"])).mean())
    print(f"\nGrouped subjects: {np.mean(coverage):.3f} (SE {np.std(coverage, ddof=1) / 12**0.5:.3f})")
    assert 0.87 <= np.mean(coverage) <= 0.93

    fit.report(tmp_path / "report.html")
    fit.save(tmp_path / "fit.nc")
    copies = table[table["document"] < 5].assign(subject=lambda rows: rows["subject"] + 1000)
    for new in (copies, copies.assign(document=copies["document"] + 1000)):
        rescored = cct.load(tmp_path / "fit.nc").score_new(new)
        assert np.corrcoef(rescored["mean"], scores["mean"][:20])[0, 1] > 0.98
