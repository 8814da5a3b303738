"""Change over time against a published analysis and known truths, and new scores against a refit."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import ccttools as cct
from tests.benchmarks import paper_data
from tests.components.longitudinal import hospital

MIN_RISE = 0.25  # a rise of this many SDs, where the group falls by 0.4


@pytest.mark.parametrize(
    ("change", "time", "published", "se"), [("none", None, -1.206, 0.133), ("trend", "sqrt_week", -1.695, 0.268)]
)
def test_the_schizophrenia_study(shared_data, change, time, published, se):
    ratings = cct.Ratings.from_long(
        shared_data / "nimh_schizophrenia.csv", subject="patient", occasion="week", time=time
    )
    fit = cct.grm(identify="marker", subject_effects="drug * sqrt_week", change=change).fit(
        ratings, seed=1, progress=False
    )
    interaction = fit.effects().set_index("term").loc["drug:sqrt_week"]
    print(f"\n{change}: {interaction['mean']:.3f} (SD {interaction['sd']:.3f}); published {published} ({se})")
    assert fit.converged
    assert abs(interaction["mean"] - published) < se


def classify_raw_changes(frame, start):
    """Return the sign of the change by a paired t-test over the items at the 10% level, or 0 if not significant."""
    means = frame.pivot_table("rating", ["subject", "item"], "occasion")
    differences = (means[start + 1] - means[start]).groupby("subject")
    return np.sign(differences.mean()) * (
        differences.mean().abs() > stats.t.ppf(0.95, differences.size() - 1) * differences.sem()
    )


def run_replication(seed, **design):
    frame, true = hospital.simulate_ratings(seed, occasions=5, stable_proportion=0.1, **design)
    fit = cct.fit(
        hospital.read_ratings(frame.query("occasion < 5")), seed=seed, draws=300, chains=2, cores=1, progress=False
    )
    changes = []
    for start in (1, 2, 3):
        table = fit.change(start, start + 1).set_index("subject")
        changes.append(table.assign(true=true[start + 1] - true[start], raw=classify_raw_changes(frame, start)))
    return pd.concat(changes), fit.forecast(5).set_index("subject").assign(true=true[5])


def classify_changes(table, prefix=""):
    return (table[f"{prefix}lower"] > 0).astype(int) - (table[f"{prefix}upper"] < 0)


@pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
@pytest.mark.parametrize(
    ("subjects", "per_form", "halo_size", "replications"),
    [(150, 2, 1, 12), (150, 1, 1, 12), (150, 1, 1.5, 4), (50, 2, 1, 20)],
)
def test_intervals_for_change_and_forecasts_cover_the_truth(subjects, per_form, halo_size, replications):
    """With one rater per form the halo's size is assumed. In one design the true size is 1.5 times that.

    With few subjects, the error in the scores' unit dominates, so coverage is too noisy for a narrow tolerance.
    """
    results = [
        run_replication(100 + k, subjects=subjects, per_form=per_form, halo_size=halo_size) for k in range(replications)
    ]
    print(f"\n{subjects} subjects, {per_form} per form, halo x {halo_size}")
    coverage = {}
    for name, tables in zip(("change", "forecast"), zip(*results, strict=True), strict=True):
        coverage[name] = np.array([table["true"].between(table["lower"], table["upper"]).mean() for table in tables])
        print(f"{name}: {coverage[name].mean():.1%} covered (SE {stats.sem(coverage[name]):.1%})")
    table = pd.concat([changes for changes, _ in results], ignore_index=True)
    unchanged, rising = table["true"] == 0, table["true"] > MIN_RISE
    print(f"{unchanged.sum()} without change, {rising.sum()} against the group, of {len(table)}")
    methods = {"raw means": (table["raw"], table["raw_change"]), "default": (classify_changes(table), table["mean"])}
    for name, (claim, estimate) in (
        methods | {"pooled": (classify_changes(table, "pooled_"), table["pooled_mean"])}
    ).items():
        print(
            f"{name}: claims a change where there is none {(claim[unchanged] != 0).mean():.1%}; "
            "against the group, claims "
            f"a fall {(claim[rising] < 0).mean():.1%} and estimates one {(estimate[rising] < 0).mean():.1%}; "
            f"finds a fall of over 0.75 SD {(claim[table['true'] < -0.75] < 0).mean():.1%}"
        )
    hidden = rising & (table["pooled_mean"] < 0)
    flagged = table["disagrees"]
    print(f"flagged: {flagged[hidden].mean():.1%} of those estimated to fall, {flagged.mean():.1%} of all")
    if halo_size == 1 and subjects > 100:
        assert 0.87 <= coverage["change"].mean() <= 0.93
        assert 0.87 <= coverage["forecast"].mean() <= 0.93


@pytest.mark.parametrize(
    ("preset", "fitted", "replications"), [("extended_ltrm", 50, 6), ("default", 50, 2), ("extended_ltrm", 150, 2)]
)
def test_new_scores_agree_with_a_refit(preset, fitted, replications, monkeypatch):
    """A refit also moves the scores' origin and unit, which are those of the subjects fitted. Points have neither."""
    monkeypatch.setitem(paper_data.SIZES, "example", (fitted + 10, *paper_data.SIZES["example"][1:]))

    def fit_rows(rows):
        ratings = cct.Ratings.from_long(rows, subject="patient", item="item", rater="rater")
        options = ("construct", "offence", "role")
        model = cct.default_model(ratings, *options) if preset == "default" else cct.extended_ltrm(*options)
        return model.fit(ratings, seed=1, progress=False)

    tables = []
    for seed in range(11, 11 + replications):
        frame = paper_data.simulate_dataset("example", seed)[0]
        new = frame["patient"].isin(frame["patient"].unique()[-10:])
        scores = fit_rows(frame[~new]).score_new(frame[new])
        tables.append(scores.merge(fit_rows(frame).scores(), on=["subject", "construct"], suffixes=("_new", "")))
    both = pd.concat(tables, keys=range(replications))
    gap, ratio = (both["mean_new"] - both["mean"]).abs() / both["sd"], both["sd_new"] / both["sd"]
    in_points = (both["points_new"] - both["points"]).abs() / (both["points_upper"] - both["points_lower"]) * 3.29
    print(f"\n{preset}, {fitted} fitted: means {gap.mean():.2f} SDs apart, points {in_points.mean():.2f}")
    print(
        f"by replication {gap.groupby(level=0).mean().round(2).tolist()}; SDs differ by {(ratio - 1).abs().mean():.1%}"
    )
    assert gap.mean() < 0.25
    assert (ratio - 1).abs().mean() < 0.15


class Mood(cct.RaterEffect):
    """A user's component with a heavy-tailed value per form, and a slope per rater on a column."""

    def build(self, graph):
        mood = graph.draw("mood", pm.StudentT, graph.design.qualify_name("form"), nu=4, sigma=0.5)
        slope = graph.per_rating(graph.varying("fatigue", "rater", sd=0.3), "rater") * graph.covariate("hours")
        return cct.Term("location", graph.per_rating(mood, graph.design.qualify_name("form")) + slope, "rating")


def test_drift_on_dates_with_two_constructs_and_a_users_component(tmp_path):
    """Scoring fitted ratings again must give the fitted scores, through `score_new`."""
    rng = np.random.default_rng(0)
    frame = cct.sparse_design(60, 6, 6, raters_per_subject=2, occasions=4).to_frame()
    days = rng.integers(20, 120, (60, 4)).cumsum(1)[frame["subject"].factorize()[0], frame["occasion"] - 1]
    frame = frame.assign(
        date=pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D"), hours=rng.normal(size=len(frame))
    )
    design = hospital.read_ratings(frame.drop(columns="occasion"), occasion=None, time="date", scale=range(1, 6))
    truth = cct.Factors({"a": ["i1", "i2", "i3"], "b": ["i4", "i5", "i6"]}, residual=False)
    model = cct.Model(truth, cct.SharedThresholds(), [cct.Shift(), Mood()])
    values = {"loading": 2.0, "item_intercept": 0.0, "threshold_gap": 2.0, "persistence": 0.6}
    simulation = model.simulate(design, seed=0, parameters=values)
    model.fit(simulation.ratings, seed=1, progress=False).save(tmp_path / "fit.nc")
    fit = cct.load(tmp_path / "fit.nc", components=[Mood])
    fitted, rescored = fit.scores(), fit.score_new(simulation.ratings)
    true = simulation.parameters["visit_score"].values.ravel()
    coverage = ((fitted["lower"] < true) & (true < fitted["upper"])).mean()
    gap, ratio = (
        ((rescored["mean"] - fitted["mean"]).abs() / fitted["sd"]).mean(),
        (rescored["sd"] / fitted["sd"]).mean(),
    )
    print(f"\n{fit}\n{fit.population()}\n{coverage:.1%} covered; rescored {gap:.2f} SDs apart, SD ratio {ratio:.2f}")
    assert fit.converged
    assert fit.model.truth.change == cct.Drift()
    assert 0.8 < coverage < 0.97
    assert gap < 0.1
    assert ratio == pytest.approx(1, abs=0.05)
    fit.plot.trajectories(["s01"]).savefig(tmp_path / "trajectory.png")
    assert fit.forecast("2026-06-01")["sd"].mean() > fitted["sd"].mean()
