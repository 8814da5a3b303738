"""The General Condorcet, Dawid-Skene and continuous models, and cultures: on public data, and on simulations."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.posterior.draws import find_draws
from tests import panels

OPTIONS = {"seed": 1, "cores": 1, "progress": False}
CALIBRATION_FITS = 48
PUBLISHED_PREVALENCES = [0.376, 0.407, 0.143, 0.074]
RECOVERED = ["rater_competence", "rater_guess", "rater_accuracy", "confusion", "rater_shift", "rater_scale"]
RECOVERED += ["difficulty", "truth", "score", "halo"]


def score_key(fit, truth):
    """The log-loss of the class probabilities and of the vote proportions with half a vote added, and the accuracy."""
    key, codes, rows = fit.consensus(), fit.ratings.codes, np.arange(len(truth))
    votes = pd.crosstab(codes["item"], codes["category"]).to_numpy() + 0.5
    probabilities = key.filter(like="prob[").to_numpy(), votes / votes.sum(1, keepdims=True)
    log_loss, vote_log_loss = (-np.log(np.maximum(p[rows, truth], 1e-300)).mean() for p in probabilities)
    accuracy, claimed = (key["answer"] == truth).mean(), key["prob_answer"].mean()
    return pd.Series({"log_loss": log_loss, "vote_log_loss": vote_log_loss, "accuracy": accuracy, "claimed": claimed})


def fit_with_and_without_shared_errors(ratings, **options):
    default = cct.default_model(ratings)
    models = {"default": default, "published": default.replace(truth=cct.Classes())}
    return {name: model.fit(ratings, **OPTIONS, **options) for name, model in models.items()}


@pytest.mark.parametrize("scale", [None, "nominal"], ids=["gcm", "dawid_skene"])
def test_bluebirds(scale, shared_data):
    ratings = cct.Ratings.from_long(shared_data / "bluebirds.csv", item="item", rater="rater", scale=scale)
    truth = pd.read_csv(shared_data / "bluebirds_truth.csv", index_col="item")["truth"][ratings.labels["item"]]
    fits = fit_with_and_without_shared_errors(ratings)
    scores = pd.DataFrame({name: score_key(fit, truth.to_numpy()) for name, fit in fits.items()})
    print("", *map(repr, fits.values()), scores.round(3), sep="\n")
    assert all(fit.converged for fit in fits.values())
    assert scores.loc["log_loss", "default"] <= scores.loc["vote_log_loss", "default"]
    assert scores.loc["accuracy", "default"] >= scores.loc["accuracy", "published"] >= 95 / 108


def simulate_signal_detection(prevalence, raters_per_item, shared_sd, rng, item_count=200, rater_count=30):
    """Each rater names the class with the most evidence. `shared_sd` of the noise is the same for an item's raters."""
    class_count = len(prevalence)
    truth = rng.choice(class_count, item_count, p=prevalence)
    rater = np.concatenate([rng.choice(rater_count, raters_per_item, replace=False) for _ in truth])
    item = np.repeat(np.arange(item_count), raters_per_item)
    evidence = np.eye(class_count)[truth] + rng.normal(0, shared_sd, (item_count, class_count))
    skill, preference = rng.lognormal(0.6, 0.5, rater_count), rng.normal(0, 0.4, (rater_count, class_count))
    answer = (
        skill[rater, None] * evidence[item] + preference[rater] + rng.gumbel(size=(item.size, class_count))
    ).argmax(1)
    table = pd.DataFrame({"item": item, "rater": rater, "rating": answer})
    return cct.Ratings.from_long(table, item="item", rater="rater", scale="nominal" if class_count > 2 else None), truth


@pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
@pytest.mark.parametrize("shared_sd", [0, 0.55])
@pytest.mark.parametrize(
    ("prevalence", "raters_per_item"), [((0.5, 0.5), 20), ((0.5, 0.5), 4), ((0.92, 0.08), 6), ((0.25,) * 4, 8)]
)
def test_class_probabilities_with_and_without_shared_errors(prevalence, raters_per_item, shared_sd):
    scores = {}
    for seed in range(3):
        ratings, truth = simulate_signal_detection(prevalence, raters_per_item, shared_sd, np.random.default_rng(seed))
        for name, fit in fit_with_and_without_shared_errors(ratings, draws=100, chains=2).items():
            scores[name, seed] = score_key(fit, truth)
    mean = pd.DataFrame(scores).T.groupby(level=0).mean()
    print(f"\nPrevalence {prevalence}, {raters_per_item} raters per item, shared SD {shared_sd}\n{mean.round(3)}")
    default, published = mean.loc["default"], mean.loc["published"]
    assert default["log_loss"] <= default["vote_log_loss"]
    assert default["log_loss"] <= published["log_loss"] + (0 if shared_sd else 0.03)
    assert default["accuracy"] >= published["accuracy"] - 0.01


def test_shared_errors_keep_the_keys_of_anesthesia_and_hotcold(shared_data):
    path, items = shared_data / "anesthesia.csv", [f"item{k:02d}" for k in range(1, 28)]
    for ratings in (
        cct.Ratings.from_long(path, item="item", rater="rater", repeats=True, scale="nominal"),
        cct.Ratings.from_wide(shared_data / "hotcold.csv", items=items, rater="informant"),
    ):
        fits = fit_with_and_without_shared_errors(ratings)
        default, published = (fit.consensus() for fit in fits.values())
        agreement = default["answer"] == published["answer"]
        print("", *map(repr, fits.values()), fits["default"].population().query("parameter == 'ambiguity'"), sep="\n")
        print(f"Equal answers: {agreement.mean():.3f}", *(key["prob_answer"].mean() for key in (default, published)))
        assert fits["default"].converged
        assert agreement[published["prob_answer"] > 0.9].all()


def test_anesthesia_under_the_published_priors(shared_data):
    ratings = cct.Ratings.from_long(shared_data / "anesthesia.csv", item="item", rater="rater", repeats=True)
    fit = cct.dawid_skene(pooled=False).fit(ratings, **OPTIONS)
    prevalences = fit.idata["posterior"]["prevalence"].mean(("chain", "draw")).values
    print(f"\n{fit!r}\nPrevalences: {prevalences.round(3)}")
    assert fit.converged
    np.testing.assert_allclose(prevalences, PUBLISHED_PREVALENCES, atol=0.02)


def test_hotcold_has_two_cultures(shared_data):
    items = [f"item{k:02d}" for k in range(1, 28)]
    ratings = cct.Ratings.from_wide(shared_data / "hotcold.csv", items=items, rater="informant")
    one, two = (cct.gcm(cultures).fit(ratings, **OPTIONS) for cultures in (1, 2))
    screes = [fit.check()["cultures"] for fit in (one, two)]
    by_chain = two.idata["posterior"]["membership"].mean("draw").values
    choice = cct.choose_cultures(ratings, **OPTIONS)
    print(f"\n{two!r}", *screes, f"Chains differ by at most {np.ptp(by_chain, axis=0).max():.3f}", choice, sep="\n")
    assert [scree.status for scree in screes] == ["fail", "pass"]
    assert two.converged
    assert len(by_chain) == 4
    assert (by_chain.argmax(2) == by_chain[0].argmax(1)).all()
    assert choice.recommended == 2


def measure_recovery(fit, true, names):
    rows = {}
    for name in [name for name in names if name in true and "true_class" not in true[name].dims[-1:]]:
        draws = find_draws(fit.idata, name)
        lower, upper = draws.quantile([0.05, 0.95], ("chain", "draw")).values
        value, mean = true[name].values, draws.mean(("chain", "draw")).values
        rows[name] = np.corrcoef(value.ravel(), mean.ravel())[0, 1], ((lower <= value) & (value <= upper)).mean()
    return pd.DataFrame.from_dict(rows, "index", columns=["correlation", "coverage"])


def assert_recovered(fit, true):
    table = measure_recovery(fit, true, RECOVERED)
    print(f"\n{fit!r}\n{table.round(2)}")
    assert fit.converged
    assert (table["correlation"] > 0.5).all()


@pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
@pytest.mark.parametrize("name", panels.PANELS)
def test_intervals_cover_values_drawn_from_the_priors(name):
    """Nominal coverage holds only under the priors. The intervals of one fit are dependent, so the unit is a fit."""
    (model, scale, _), tables = panels.PANELS[name], []
    for seed in range(CALIBRATION_FITS):
        simulation = model.simulate(panels.build_panel_design(scale, seed, rater=16, item=30), seed=seed)
        fit = model.fit(simulation.ratings, **OPTIONS, draws=150, chains=2)
        # Where the priors draw cultures that are alike or empty, their truths have no labels to match.
        names = [name for name in RECOVERED if name != "truth" or "cultures" not in model.traits]
        tables.append(measure_recovery(fit, simulation.parameters, names)["coverage"])
    table = pd.DataFrame(tables).agg(["mean", "sem"]).T
    print(f"\n{name}\n{table.round(3)}")
    assert ((table["mean"] - 0.9).abs() < 3 * table["sem"]).all()


@pytest.mark.parametrize("name", panels.PANELS)
def test_recovery_with_a_third_missing(name):
    simulation = panels.simulate_panel(name, seed=1)
    fit, true = panels.PANELS[name][0].fit(simulation.ratings, **OPTIONS), simulation.parameters
    assert_recovered(fit, true)
    if "membership" in true:
        memberships = fit.cultures()["probability"].to_numpy().reshape(true["membership"].shape).argmax(1)
        print(f"Memberships right: {(accuracy := (memberships == true['membership'].values.argmax(1)).mean()):.0%}")
        assert accuracy >= 0.95
    if "true_class" in true.dims:
        key, answers = fit.consensus(), true["truth"].values.argmax(-1).T.ravel()
        accuracy = (key["answer"] == answers).mean()
        print(f"Key right: {accuracy:.1%}; claimed {key['prob_answer'].mean():.1%}")
        assert accuracy >= 0.85
        assert accuracy == pytest.approx(key["prob_answer"].mean(), abs=0.05)


def test_recovery_of_constructs_from_sliders():
    design = panels.build_panel_design({"scale": "continuous", "bounds": (-4, 4)}, 1, subject=60, item=8, rater=6)
    model = cct.default_model(design, {"a": range(4), "b": range(4, 8)})
    fixed_values = {
        "loading": 0.8,
        "item_intercept": 0,
        "truth_sd": 0.4,
        "halo_sd": 0.4,
        "item_bias_sd": 0.2,
        "noise_sd": 0.5,
    }
    fixed_values |= {name: panels.LATENT[name] for name in ("shift_sd", "scale_sd", "competence_sd", "difficulty_sd")}
    simulation = model.simulate(design, seed=1, parameters=fixed_values)
    assert_recovered(model.fit(simulation.ratings, **OPTIONS), simulation.parameters)


def test_a_constant_slider_moves_the_consensus_less_than_its_sd():
    simulation = panels.simulate_panel("crm", seed=1, raters=12, items=40)
    table = simulation.ratings.to_frame()
    table["rating"] = (50 + 10 * table["rating"]).round().where(table["rater"] != 0, 50)
    ratings = cct.Ratings.from_long(table, item="item", rater="rater", scale="continuous")
    fit, without = (cct.crm().fit(rows, **OPTIONS) for rows in (ratings, ratings.take(table["rater"] != 0)))
    displacement = np.sqrt(((fit.consensus()["mean"] - without.consensus()["mean"]) ** 2).mean())
    print(f"\n{fit!r}\nMoved by {displacement:.2f}; posterior SD {(sd := without.consensus()['sd'].mean()):.2f}")
    assert fit.converged
    assert displacement < sd


def simulate_crowd(classes, items, workers, per_item, rng):
    """Simulate without ccttools: unequal prevalences and workloads, hard items, confusable classes and spammers."""
    truth = rng.choice(classes, items, p=(weights := 1 / np.arange(1, classes + 1)) / weights.sum())
    load = rng.lognormal(0, 1.2, workers)
    worker = np.concatenate([rng.choice(workers, per_item, replace=False, p=load / load.sum()) for _ in truth])
    item = np.repeat(np.arange(items), per_item)
    is_correct = rng.random(item.size) < rng.beta(6, 2, workers)[worker] ** rng.lognormal(0, 0.7, items)[item]
    wrong = np.where(rng.random(item.size) < 0.5, (truth[item] + 1) % classes, rng.integers(classes, size=item.size))
    answer = np.where(is_correct, truth[item], wrong)
    constant_answer = np.where(rng.random(workers) < 0.5, rng.integers(classes, size=workers), -1)[worker]
    spam = np.where(constant_answer < 0, rng.integers(classes, size=item.size), constant_answer)
    answer = np.where((rng.random(workers) < 0.25)[worker], spam, answer)
    table = pd.DataFrame({"item": item, "rater": worker, "rating": answer})
    return cct.Ratings.from_long(table, item="item", rater="rater", scale="nominal"), truth


@pytest.mark.parametrize("model", [cct.dawid_skene(), cct.gcm(difficulty=False)], ids=["dawid_skene", "gcm"])
@pytest.mark.parametrize(("classes", "per_item"), [(2, 3), (12, 4)])
def test_sparse_crowd_labels_beat_the_majority(classes, per_item, model):
    ratings, truth = simulate_crowd(classes, 500, 80, per_item, np.random.default_rng(1))
    fit = model.fit(ratings, **OPTIONS)
    key, votes = fit.consensus(), pd.crosstab(ratings.codes["item"], ratings.codes["category"]).to_numpy()
    is_modal = votes == votes.max(1, keepdims=True)
    accuracy, majority = (
        (key["answer"] == truth).mean(),
        (is_modal[np.arange(truth.size), truth] / is_modal.sum(1)).mean(),
    )
    print(f"\n{fit!r}\nRight: {accuracy:.1%}; majority {majority:.1%}; claimed {key['prob_answer'].mean():.1%}")
    assert fit.converged
    assert accuracy > majority
    assert key["answer"].nunique() == classes
