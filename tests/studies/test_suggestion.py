from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr, softmax

import ccttools as cct
from ccttools.studies.suggestion import candidates, losses
from ccttools.studies.suggestion.selection import select_forms
from tests import designs
from tests.unsampled import build_prior_fit

PAIR = ["subject", "rater"]
GOAL_OPTIONS = [{}, {"cutoffs": [2, 3]}, {"column": "group"}]


def build_model(constructs=None, effects=(), **slots):
    slots = {"thresholds": cct.FixedThresholds()} | slots
    return cct.Model(cct.Factors(constructs, effects="group"), raters=[cct.Shift(), *effects], **slots)


def select_panels(frame, panel_size, rater_count):
    """Keep the forms of `panel_size` successive raters per subject. One rater each disconnects the design."""
    subject, rater = (frame[role].str[1:].astype(int) for role in PAIR)
    return frame[(rater - subject) % rater_count < panel_size]


@cache
def get_fit(panel_size):
    frame = select_panels(designs.build_table(subjects=20, items=3, raters=5), panel_size, 5)
    return build_prior_fit(build_model(), designs.read_frame(frame), draws=100)


def assert_forms_are_new(fit, table, ids=PAIR):
    assert not table.duplicated(ids).any()
    assert table.merge(fit.ratings.to_frame(), on=ids).empty
    assert np.isfinite(table["gain"]).all() and (table["gain"] >= 0).all() and table["gain"].any()


def count_components(fit, table):
    frame = pd.concat([fit.ratings.to_frame(), table.assign(item="i0", rating=1)])[[*PAIR, "item", "rating"]]
    return designs.read_frame(frame).audit().n_pieces


@pytest.mark.parametrize("options", GOAL_OPTIONS)
@pytest.mark.parametrize("count", [1, 10, 60])
def test_forms_are_new_and_workloads_are_equal(options, count):
    table = cct.suggest_ratings(get_fit(2), count, **options)
    assert len(table) == count and not table["joins_design"].any()
    assert_forms_are_new(get_fit(2), table)
    assert table["rater"].value_counts().max() == -(-count // 5)


@pytest.mark.parametrize("raters", [None, ["r3"], ["r1", "r4"]])
@pytest.mark.parametrize("count", [2, 4, 12])
def test_the_first_forms_join_the_design(raters, count):
    fit = get_fit(1)
    table = cct.suggest_ratings(fit, count, raters=raters)
    assert table["joins_design"].tolist() == [index < 4 for index in range(count)]
    assert count_components(fit, table[:4]) == max(5 - count, 1)
    assert raters is None or set(table["rater"]) == set(raters)
    assert_forms_are_new(fit, table)


def test_a_small_candidate_budget_still_gives_every_form(monkeypatch):
    monkeypatch.setattr(candidates, "TARGET_ROW_COUNT", 1)
    monkeypatch.setattr(candidates, "MIN_PANEL_SIZE", 1)
    for count in (3, 80):
        table = cct.suggest_ratings(get_fit(1), count)
        assert len(table) == count
        assert_forms_are_new(get_fit(1), table)


def test_the_gain_equals_that_of_exact_reweighting():
    """With one binary item, the posterior mean is linear in the rating, and so the two are equal."""
    frame = select_panels(designs.build_table(subjects=8, items=1, raters=3, categories=2), 2, 3)
    model = cct.Model(cct.Factors(residual=False), cct.FixedThresholds(), [cct.Shift()])
    fit = build_prior_fit(model, designs.read_frame(frame), draws=200)
    posterior = fit.idata["posterior"].isel(chain=0).to_dataset()
    truth = (posterior["score"] * posterior["loading"]).sum("construct") + posterior["item_intercept"]
    for row in cct.suggest_ratings(fit, 8).itertuples():
        location = truth.sel(subject=row.subject).values.ravel()
        points, high = expit(location), expit(location - posterior["rater_shift"].sel(rater=row.rater).values)
        expected = sum(p.mean() * (np.average(points, weights=p) - points.mean()) ** 2 for p in (high, 1 - high))
        assert row.gain == pytest.approx(expected, rel=1e-3)


def select_one_by_one(covariance, count):
    """Return the choices and gains for one unit, whose points and candidate totals have this `covariance`."""
    size = len(covariance) - 1
    pool = candidates.Candidates(np.array([0]), np.arange(size)[None], 0)
    loss = losses.build_variance_loss(np.sqrt(covariance[0, 0]) * np.array([-1, 1]).reshape(2, 1, 1))
    return select_forms(pool, covariance[None, None].copy(), loss, count, 1)


def test_gains_are_near_the_exact_ones_of_a_rating_scale_model():
    theta, categories = np.linspace(-6, 6, 2001), np.arange(4)

    def compute_probabilities(severity):
        return softmax((theta[:, None] - severity) * categories - np.cumsum([0, -1, 0, 1]), axis=1)

    weights = np.exp(-(theta**2) / 2)
    for severity, rating in [(-0.5, 3), (0, 1), (0.5, 2)]:
        weights *= compute_probabilities(severity)[:, rating]
    for severity, exact in [(-2, 0.02218), (0.5, 0.0652), (2, 0.04451)]:
        mean, square = (compute_probabilities(severity) @ categories**power for power in (1, 2))
        covariance = np.cov(theta, mean, aweights=weights, ddof=0)
        covariance[1, 1] += np.average(square - mean**2, weights=weights)
        assert select_one_by_one(covariance, 1)[1][0] == pytest.approx(exact, rel=0.01)


def test_gains_of_one_subject_add_up_to_the_joint_reduction():
    noise = np.array([4.0, 0.5, 1.0])
    chosen, gains = select_one_by_one(2 + np.diag([0, *noise]), 3)
    assert chosen.tolist() == [1, 2, 0]
    np.testing.assert_allclose(2 - gains.cumsum(), 1 / (1 / 2 + (1 / noise[chosen]).cumsum()))


@pytest.mark.parametrize("explained", [0, 0.3, 0.8])
def test_the_classification_loss_equals_a_simulated_error_rate(explained):
    rng = np.random.default_rng(1)
    mean = 0.5 + np.sqrt(explained) * rng.normal(size=200_000)
    true = mean + np.sqrt(1 - explained) * rng.normal(size=mean.size)
    expected = sum(((mean >= cutoff) != (true >= cutoff)).mean() for cutoff in (0, 2))
    loss = losses.build_classification_loss(true[:, None, None], np.array([0, 2]))
    assert loss(np.array([0]), np.full((1, 1, 1), explained)).item() == pytest.approx(expected, abs=0.004)


def test_the_ranking_gain_equals_a_simulated_variance_reduction():
    rng, explained = np.random.default_rng(1), 0.1
    points = rng.normal([0.5, 0.5, 0, 20, 0], 1, (200_000, 5))[..., None]
    loss, units = losses.build_ranking_loss(points, np.array([0, 0, 1, 2, -1])), np.arange(5)
    gains = (loss(units, np.zeros((1, 1, 1))) - loss(units, np.full((1, 1, 1), explained))).ravel()
    learned = explained / 4  # of the difference between the first two groups, whose variance is 1.5
    probabilities = ndtr(rng.normal(0.5, np.sqrt(learned), 200_000) / np.sqrt(1.5 - learned))
    assert gains[0] == pytest.approx(probabilities.var(), rel=0.02)
    assert gains[3:].max() < 1e-30


def test_each_goal_chooses_the_subjects_that_matter_to_it():
    truth = cct.Factors(effects="group", residual=False, intercepts=False, priors={"loading": 1.0})
    fit = build_prior_fit(cct.Model(truth, cct.FixedThresholds(), []), get_fit(2).ratings, draws=200)
    # Groups x and y are nearly tied, and z is far below. s2, of z, is the least certain, and s5 lies at the cutoff.
    mean, sd = np.where(np.arange(20) % 3 == 2, -2.0, 2.0), np.full(20, 0.4)
    mean[5], sd[2] = 0, 0.8
    fit.idata["posterior"]["score"].values[0, :, :, 0] = np.random.default_rng(1).normal(mean, sd, (200, 20))
    assert cct.suggest_ratings(fit, 1)["subject"].item() == "s2"
    assert cct.suggest_ratings(fit, 1, cutoffs=2.5)["subject"].item() == "s5"
    assert (cct.suggest_ratings(fit, 6, column="group")["subject"].str[1:].astype(int) % 3 < 2).all()


def build_variant(name):
    """Return a model, a table and its reading options."""
    frame, model, options = designs.build_table(subjects=9, items=6, raters=4), build_model(), {}
    match name:
        case "constructs":
            model, options = build_model(designs.TWO_CONSTRUCTS, [cct.Halo(), cct.Competence("role")]), {}
        case "reversed":
            frame, options = (
                frame.assign(rating=frame["rating"].where(frame["item"] != "i0", 5 - frame["rating"])),
                {"reverse": ["i0"]},
            )
        case "scales":
            frame = designs.build_table(9, 6, 4, categories=[2, 3, 5, 5, 4, 3])
            options = {"scale": {f"i{k}": range(1, n + 1) for k, n in enumerate([2, 3, 5, 5, 4, 3])}}
        case "visits":
            frame = designs.build_visit_table(subjects=9, raters=4, subject_times=True)
        case "tasks":
            frame, options = designs.build_task_table(subjects=9, raters=4), {"facets": "task"}
            model = build_model(terms=[cct.RandomEffect(["rater", "task"]), cct.FixedEffect("minutes")])
        case "continuous" | "slider":
            model = build_model(thresholds=None, response=cct.Continuous())
            options = {"scale": "continuous", "bounds": (0, 5) if name == "slider" else None}
        case "partial credit":
            model = build_model(thresholds=cct.ItemThresholds(), response=cct.PartialCredit())
        case "reconciled":
            model = build_model(response=cct.Reconciled())
    return model, select_panels(frame, 2, 4), options


@pytest.mark.parametrize(
    "name",
    [
        "constructs",
        "reversed",
        "scales",
        "visits",
        "tasks",
        "continuous",
        "slider",
        "partial credit",
        "reconciled",
    ],
)
def test_every_kind_of_fit_gives_new_forms_after_reloading(name, tmp_path):
    model, frame, reading = build_variant(name)
    fit = build_prior_fit(model, designs.read_frame(frame, **reading), draws=30)
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    for options in GOAL_OPTIONS if name in ("constructs", "visits") else GOAL_OPTIONS[:1]:
        table = cct.suggest_ratings(loaded, 6, **options)
        assert_forms_are_new(fit, table, [*PAIR, *["occasion"] * (name == "visits")])
    if name == "constructs":
        pd.testing.assert_frame_equal(cct.suggest_ratings(fit, 6, **options), table)
    if name == "visits":
        assert table["occasion"].tolist() == frame.groupby("subject")["occasion"].max()[table["subject"]].tolist()


def test_a_form_names_a_task_that_its_subject_has():
    frame = select_panels(designs.build_table(subjects=12, items=3, raters=4), 2, 4)
    frame["task"] = frame["subject"].str[1:].astype(int) % 3
    fit = build_prior_fit(build_model(terms=[cct.RandomEffect("task")]), designs.read_frame(frame, facets="task"))
    table = cct.suggest_ratings(fit, 10)
    assert table["task"].tolist() == (table["subject"].str[1:].astype(int) % 3).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "count must be"),
        ({"count": 61}, "only 60 pairs"),
        ({"count": 13, "raters": "r0"}, "only 12 pairs"),
        ({"goal": "speed"}, "goal must be one of"),
        ({"goal": "classification"}, "requires cutoffs="),
        ({"goal": "ranking"}, "requires column="),
        ({"goal": "scores", "cutoffs": 2}, "cutoffs= applies"),
        ({"cutoffs": 2, "column": "group"}, "column= applies"),
        ({"cutoffs": [9]}, "outside"),
        ({"cutoffs": []}, "cutoffs"),
        ({"column": "absent"}, "absent"),
        ({"raters": ["r9"]}, "no rater 'r9'"),
        ({"raters": []}, "at least one"),
        ({"fit": "fit.nc"}, "cct.load"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises((cct.DataError, cct.ModelError), match=message):
        cct.suggest_ratings(**{"fit": get_fit(2), "count": 3} | options)


def test_unsuitable_fits_are_rejected(tmp_path):
    get_fit(2).save(tmp_path / "scorer.nc", subjects=False)
    questionnaire = designs.read_frame(designs.build_table(raters=1).drop(columns="rater"))
    fits = {
        "subjects=False": cct.load(tmp_path / "scorer.nc"),
        "no scores": build_prior_fit(cct.dawid_skene(), get_fit(2).ratings, draws=4),
        "named raters": build_prior_fit(cct.grm(), questionnaire, draws=4),
    }
    for message, fit in fits.items():
        with pytest.raises(cct.ModelError, match=message):
            cct.suggest_ratings(fit, 3)
