import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ccttools as cct
from ccttools.checks.competence import check_competence
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.checks.sampling import check_sampling
from ccttools.checks.sensitivity import check_sensitivity, compute_log_priors
from ccttools.inference.convergence import Convergence
from ccttools.posterior.draws import THINNED_GROUP, Samples, stack_chains


def replace_ratings(fit, category):
    """Return `fit` with the same draws and the ratings `category`, which injects misfit without refitting."""
    return replace(fit, ratings=fit.ratings.with_categories(category), cache={})


def replace_posterior(fit, **variables):
    idata = fit.idata.copy()
    idata["posterior"] = idata["posterior"].to_dataset().assign(variables)
    return replace(fit, idata=idata, cache={})


def test_the_data_generating_model_fails_no_check(paper_fit):
    checks = paper_fit.check()
    assert checks.status != "fail"
    assert [check.name for check in checks if check.status == "skipped"] == [
        "residuals_by_occasion",
        "rater_drift",
        "item_drift",
    ]


def test_every_result_has_a_message_a_table_and_a_plot(example_checks):
    import matplotlib.pyplot as plt

    before = plt.get_fignums()
    for check in example_checks:
        assert check.message.endswith(".")
        assert check.table.empty == (check.status == "skipped")
        assert check.plot().axes[0].has_data() == (check.status != "skipped")
    assert plt.get_fignums() == before


def test_user_statistics_receive_the_ratings_table_and_change_no_other_result(fit_factory, panel):
    fit = fit_factory(panel[0], panel[1].ratings, panel[1].parameters, draws=50)
    observed = fit.ratings.to_frame()
    checks = fit.check(
        statistics={
            "sd": lambda table: table.groupby("rater")["rating"].std(),
            "same": lambda table: (table["rating"] == observed["rating"]).mean(),
            "undefined": lambda table: np.nan,
        }
    )
    assert [checks[name].status for name in ("sd", "same", "undefined")] == ["pass", "fail", "skipped"]
    assert checks["sd"].table["observed"].tolist() == pytest.approx(observed.groupby("rater")["rating"].std().tolist())
    for check in fit.check():
        pd.testing.assert_frame_equal(check.table, checks[check.name].table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": [len]}, "dict from names"),
        ({"statistics": {"halo": len}}, "another name"),
        ({"statistics": {"text": lambda table: "high"}}, "must give a number"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_invalid_arguments_are_rejected(example_fit, options, message):
    with pytest.raises(cct.ModelError, match=message):
        example_fit.check(**options)


def test_misfit_of_single_raters_items_and_groups_is_flagged(example_fit):
    codes = example_fit.ratings.codes
    category, in_group = codes["category"].to_numpy().copy(), example_fit.ratings.covariate("offence", "rating") == "o2"
    category[(codes["rater"] == 3) & (category == 1)] = 2
    category[(codes["rater"] == 6) & (codes["item"] == 4)] = 4
    category[(codes["item"] == 9) & in_group] = 0
    category[codes["subject"] == 7] = np.random.default_rng(0).integers(2, size=200) * 4
    category[codes["item"] == 17] = category[codes["item"] == 14]
    strongest_of_c0 = example_fit.idata["posterior"]["loading"].mean(["chain", "draw"]).values[:, 0].argmax()
    category[codes["item"] == 13] = category[codes["item"] == strongest_of_c0]
    checks = replace_ratings(example_fit, category).check()
    for name, substrings in {
        "category_use_by_rater": ["'r003'", "RaterThresholds()"],
        "item_bias": ["'r006' on 'i04'"],
        "residuals_by_covariate": ["'i09' where offence is o2"],
        "item_correlations": ["Items 'i14' and 'i17'"],
        "item_placement": ["Item 'i13' is listed under 'c1', but follows 'c0'"],
    }.items():
        assert checks[name].status == "fail" and all(substring in checks[name].message for substring in substrings), (
            checks[name]
        )
    assert checks["residuals_by_subject"].status == "warn"
    assert "'p0007' are noisier" in checks["residuals_by_subject"].message


def test_an_unmodelled_halo_is_flagged(paper_fit):
    codes, rng = paper_fit.ratings.codes, np.random.default_rng(0)
    impression = rng.integers(-1, 2, size=(50, 10))[codes["subject"], codes["rater"]] * (rng.random(len(codes)) < 0.6)
    halo = replace_ratings(paper_fit, np.clip(codes["category"] + impression, 0, 4)).check()["halo"]
    assert halo.status == "fail" and "Add Halo()" in halo.message


def test_a_rater_of_very_low_competence_is_flagged(example_fit):
    competence = example_fit.idata["posterior"]["rater_competence"]
    result = check_competence(
        replace_posterior(example_fit, rater_competence=competence.where(competence["rater"] != "r004", competence / 5))
    )
    assert result.status == "fail" and result.message.startswith("Rater 'r004'")
    assert result.table["status"].tolist() == ["fail"] + ["pass"] * 9


@pytest.mark.parametrize(
    ("convergence", "message"),
    [
        (Convergence(3, 1.0, "score", 900, "score"), "target_accept"),
        (Convergence(0, 1.2, "halo_sd", 900, "score"), "halo_sd"),
        (Convergence(0, 1.0, "score", 50, "loading"), "more draws"),
    ],
)
def test_sampling_fails_where_the_fit_has_not_converged(example_fit, convergence, message):
    result = check_sampling(replace(example_fit, record=replace(example_fit.record, convergence=convergence)))
    assert result.status == "fail" and message in result.message
    assert (result.table["status"] == "fail").sum() == 1


def test_sampling_warns_of_tree_depth(example_fit, example_checks):
    idata = example_fit.idata.copy(deep=True)
    idata["sample_stats"]["maxdepth_reached"].values[:, ::10] = True
    assert (example_checks["sampling"].status, check_sampling(replace(example_fit, idata=idata)).status) == (
        "pass",
        "warn",
    )


def test_advi_never_passes_the_check_of_sampling(example_fit):
    fit = example_fit.model.fit(example_fit.ratings, method="advi", seed=1, draws=20, cores=1, progress=False)
    checks = fit.check()
    assert checks["sampling"].status == "warn" and checks["sampling"].plot().axes[0].has_data()
    assert checks["prior_sensitivity"].status == "skipped"
    assert checks["halo"].status == "skipped" and "the fit has 20" in checks["halo"].message
    unconverged_record = replace(fit.record, settings=fit.record.settings | {"settled": False})
    assert check_sampling(replace(fit, record=unconverged_record)).status == "fail"


def test_only_top_level_priors_are_scaled(paper_fit):
    densities = compute_log_priors(paper_fit, PredictiveEvaluator(paper_fit).graph)
    assert not {"score", "truth", "rater_shift", "rater_shift_own"} & set(densities)
    draws, prior = (
        stack_chains(paper_fit.idata["posterior"]["free_loading"]),
        paper_fit.model.collect_priors()["loading"],
    )
    assert densities["free_loading"] == pytest.approx(
        stats.halfnorm(scale=dict(prior.parameters)["sigma"]).logpdf(draws).sum(1)
    )


def test_a_prior_that_conflicts_with_the_draws_is_flagged(paper_fit):
    tight = replace(paper_fit, model=paper_fit.model.replace(priors={"shift_sd": cct.Prior("HalfNormal", sigma=0.2)}))
    result = check_sensitivity(tight, PredictiveEvaluator(tight).graph)
    assert result.status == "warn"
    assert result.table.loc[0, ["variable", "prior"]].tolist() == ["shift_sd", "shift_sd"]


def test_default_priors_pass_on_well_specified_fits(example_checks, paper_fit):
    results = example_checks["prior_sensitivity"], check_sensitivity(paper_fit, PredictiveEvaluator(paper_fit).graph)
    assert [result.status for result in results] == ["pass", "pass"], [result.table.head(3) for result in results]


def test_a_user_prior_that_dominates_an_estimate_is_flagged(paper_fit):
    draws = paper_fit.idata["posterior"]["shift_sd"]
    prior = cct.Prior("Normal", mu=float(draws.mean()), sigma=float(draws.std()))
    fit = replace(paper_fit, model=paper_fit.model.replace(priors={"shift_sd": prior}))
    row = check_sensitivity(fit, PredictiveEvaluator(fit).graph).table.set_index("variable").loc["shift_sd"]
    assert row["status"] == "warn" and row["prior_share"] > 0.75


def test_a_noisy_rater_is_flagged_although_the_model_absorbs_the_noise(fit_factory):
    model = cct.Model(cct.Independent(), cct.FixedThresholds(), [cct.Competence()])
    parameters = {"truth": np.linspace(-2, 2, 400), "rater_competence": np.r_[0.5, np.ones(7)] * 2 ** (1 / 8)}
    simulation = model.simulate(build_ratings(0, 400, 8, (5,)), seed=1, parameters=parameters)
    result = fit_factory(model, simulation.ratings, simulation.parameters).check()["infit_outfit"]
    assert result.table.query("status != 'pass'")["label"].tolist() == [r"r$\x00$"]
    assert "noisier than those of the median rater" in result.message


def test_residuals_and_halo_are_resampled_and_scores_are_fixed(example_fit):
    evaluator, samples = PredictiveEvaluator(example_fit), Samples.from_idata(example_fit.idata, 1)
    assert set(evaluator.high_dimensional_names) == {"truth", "halo"}
    (first, centre), (second, same_centre) = (next(evaluator.iterate_resampled(samples, seed)) for seed in (1, 2))
    assert np.array_equal(centre.cumulative, same_centre.cumulative)
    deviations = [
        distribution.mean - centre.mean for distribution in (first, second, next(evaluator.iterate_fitted(samples)))
    ]
    assert np.corrcoef(deviations) == pytest.approx(np.eye(3), abs=0.15)


class Fatigue(cct.RaterEffect):
    """A user-defined term, with a value per form."""

    default_priors = {"fatigue_sd": cct.Prior("HalfNormal", sigma=0.3)}  # noqa: RUF012

    def build(self, graph):
        sd = graph.parameter("fatigue_sd", positive=True)
        return cct.Term("location", graph.varying("fatigue", "form", sd), "form")


def build_ratings(subjects=12, items=4, raters=4, categories=(4,), keep=1.0, **options):
    """Build random ratings whose labels are invalid mathtext."""
    rng, sizes = np.random.default_rng(0), {"subject": subjects, "item": items, "rater": raters}
    levels = {role: [f"{role[0]}$\\x{k:02}$" for k in range(n)] for role, n in sizes.items() if n}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    table = table.sample(frac=keep, random_state=0)
    scale = {item: list(range(categories[k % len(categories)])) for k, item in enumerate(levels.get("item", []))}
    limit = table["item"].map(lambda item: len(scale[item])) if items else np.full(len(table), categories[0])
    table["rating"] = rng.integers(limit)
    return cct.Ratings.from_long(table, **{role: role for role in levels}, scale=scale or None, **options)


NORMAL = cct.Prior("Normal", mu=1, sigma=1)  # truncated at 0 where a value must be positive
MODEL_CASES = {
    "no raters, ragged": (
        build_ratings(raters=0, categories=(2, 5)),
        lambda r: cct.grm(),
        {"agreement", "halo", "linkage"},
    ),
    "one subject, binary": (
        build_ratings(0, 14, 6, (2,)),
        cct.default_model,
        {"item_correlations", "halo", "item_bias"},
    ),
    "marker": (
        build_ratings(raters=0),
        lambda r: cct.grm(None, "marker", priors={"construct_sd": NORMAL}),
        {"cultures"},
    ),
    "one item": (build_ratings(items=0), cct.default_model, {"category_use_by_item", "item_difficulty"}),
    "no constructs": (build_ratings(), lambda r: cct.ltrm(multipliers="gamma", link="probit"), {"item_placement"}),
    "sparse": (build_ratings(30, 6, 8, keep=0.07), cct.default_model, {"cultures", "residuals_by_subject"}),
    "user component": (
        build_ratings(),
        lambda r: cct.default_model(r).replace(raters=[Fatigue()]),
        {"rater_competence"},
    ),
}


@pytest.mark.parametrize("case_name", MODEL_CASES)
def test_any_model_can_be_checked_and_what_does_not_apply_is_skipped(fit_factory, case_name):
    ratings, build_model, skipped = MODEL_CASES[case_name]
    model = build_model(ratings)
    fit = fit_factory(model, ratings, draws=40)
    checks = fit.check()
    for density in compute_log_priors(fit, PredictiveEvaluator(fit).graph).values():
        assert density.shape == (40,) and np.isfinite(density).all()
    assert skipped <= {check.name for check in checks if check.status == "skipped"}
    assert checks["category_use"].status != "skipped"
    for check in [*checks, *model.check_priors(ratings)]:
        assert np.isfinite(check.table.select_dtypes("number")).all(axis=None), check
    checks["coverage"].plot().savefig(io.BytesIO())


def test_draws_per_cell_may_be_thinned(fit_factory):
    fit = fit_factory(cct.default_model(build_ratings()), build_ratings(), draws=80)
    posterior, high_dimensional = fit.idata["posterior"].to_dataset(), ["truth", "halo"]
    every_other = posterior.isel(draw=slice(None, None, 2))
    split = {"posterior": posterior.drop_vars(high_dimensional), THINNED_GROUP: every_other[high_dimensional]}
    thinned, short = (
        replace(fit, idata=xr.DataTree.from_dict({"optimization": fit.idata["optimization"], **groups}))
        for groups in (split, {"posterior": every_other})
    )
    pd.testing.assert_frame_equal(thinned.check()["halo"].table, short.check()["halo"].table)
    assert thinned.extend("log_likelihood")["log_likelihood"].equals(short.extend("log_likelihood")["log_likelihood"])


def test_another_seed_gives_other_replicates(fit_factory):
    fit = fit_factory(cct.default_model(build_ratings()), build_ratings(), draws=40)
    default, same, other = (fit.check(seed=seed)["agreement"].table for seed in (None, fit.record.seed, 5))
    assert default.equals(same) and not default.equals(other)


def test_disconnected_groups_and_raters_with_few_ratings_are_flagged(fit_factory):
    ratings = build_ratings()
    codes = ratings.codes
    disconnected = ratings.take(((codes["subject"] < 10) == (codes["rater"] < 2)).to_numpy())
    checks = fit_factory(cct.default_model(disconnected), disconnected, draws=4).check()
    assert checks["linkage"].status == "warn" and checks["linkage"].table["n_subjects"].tolist() == [10, 2]
    assert checks["coverage"].status == "warn" and "Under 10 ratings for 2 raters" in checks["coverage"].message


@pytest.fixture(scope="module")
def panel():
    """A model and its simulation, with one subject and a probit link, whose light tails expose an entry error."""
    model = cct.Model(cct.Independent(), cct.FixedThresholds(), response=cct.Ordinal("probit"))
    truth = np.r_[-6, np.linspace(-1.5, 1.5, 39)]
    return model, model.simulate(build_ratings(0, 40, 12, (5,)), seed=1, parameters={"truth": truth})


def test_a_data_entry_error_is_flagged(fit_factory, panel):
    model, simulation = panel
    codes = simulation.ratings.codes
    mistyped = codes["category"].mask((codes["item"] == 0) & (codes["rater"] == 5), 4)
    fit = fit_factory(model, simulation.ratings, simulation.parameters)
    assert fit.check()["surprising_ratings"].status == "pass"
    result = replace_ratings(fit, mistyped).check()["surprising_ratings"]
    assert result.status == "warn" and result.message.startswith("1 rating may")
    assert result.table.loc[0, ["rater", "rating", "likeliest"]].tolist() == [r"r$\x05$", 4, 0]


def test_infit_and_outfit_follow_their_definitions(fit_factory, panel):
    model, simulation = panel
    fit = fit_factory(model, simulation.ratings, simulation.parameters)
    codes, values = fit.ratings.codes, np.arange(5)
    cuts = stats.norm.ppf(np.linspace(0, 1, 6)) - simulation.parameters["truth"].values[codes["item"], None]
    probabilities = np.diff(stats.norm.cdf(cuts))
    mean = probabilities @ values
    weight = np.maximum((probabilities * (values - mean[:, None]) ** 2).sum(1), 0.01)
    square = (codes["category"] - mean) ** 2
    sums = pd.DataFrame({"square": square, "weight": weight, "ratio": square / weight}).groupby(codes["rater"]).mean()
    table = fit.check()["infit_outfit"].table.query("role == 'rater'")
    actual = table.pivot(index="label", columns="statistic", values="observed")
    assert actual["infit"].tolist() == pytest.approx((sums["square"] / sums["weight"]).tolist())
    assert actual["outfit"].tolist() == pytest.approx(sums["ratio"].tolist())


def test_raters_with_an_opposite_key_are_a_second_culture(fit_factory, panel):
    model, simulation = panel
    codes = simulation.ratings.codes
    flipped = codes["category"].mask((codes["rater"] >= 9) & (codes["item"] % 2 == 0), 4 - codes["category"])
    checks = fit_factory(model, simulation.ratings.with_categories(flipped), simulation.parameters).check()
    second_cluster = checks["cultures"].message.split("on one side")[1]
    assert checks["cultures"].status == "fail"
    assert [k for k in range(12) if f"x{k:02}" in second_cluster] == [9, 10, 11]
    assert checks["infit_outfit"].status == "fail" and "noisier" in checks["infit_outfit"].message
