"""Facets and terms against an independent simulator, and against a linear mixed model fitted with SciPy."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

import ccttools as cct

SAMPLING = {"seed": 1, "cores": 1, "progress": False}
INSTEVAL_TERMS = [cct.RandomEffect("rater"), cct.RandomEffect("dept"), cct.FixedEffect("service")]
LATENT_UNITS_PER_POINT = 2  # a continuous response maps 1..5 to -4..4
TRUE_SDS = {"subject_task_shift": 0.7, "item_task_shift": 0.3, "rater_task_shift": 0.4, "task_shift": 0.8}


class MixedModel(NamedTuple):
    deviance: float
    sds: dict[str, float]
    slope: float
    slope_se: float
    effects: dict[str, np.ndarray]


def fit_mixed_model(frame):
    """Fit rating ~ service + (1 | rater) + (1 | lecturer) + (1 | dept) by maximum likelihood.

    The raters' block of the mixed-model equations is diagonal, so it is eliminated first.
    """
    size, names = len(frame), ("rater", "lecturer", "dept")
    codes = [pd.factorize(frame[name], sort=True)[0] for name in names]
    rater, lecturer, dept = (sparse.csr_array((np.ones(size), (np.arange(size), code))) for code in codes)
    rest = sparse.hstack([lecturer, dept, np.column_stack([np.ones(size), frame["service"], frame["rating"]])]).tocsr()
    products, cross, counts = (rest.T @ rest).toarray(), (rater.T @ rest).tocsr(), np.bincount(codes[0])
    widths = lecturer.shape[1], dept.shape[1]

    def solve_equations(log_ratios):
        ratios = np.exp(2 * log_ratios)  # each variance over that of the noise
        diagonal, penalty = counts + 1 / ratios[0], np.repeat(1 / ratios[1:], widths)
        matrix = products - (cross.T @ (cross / diagonal[:, None])).toarray() + np.diag(np.r_[penalty, 0, 0, 0])
        factor = cho_factor(matrix[:-1, :-1])
        solution = cho_solve(factor, matrix[:-1, -1])
        variance = (matrix[-1, -1] - solution @ matrix[:-1, -1]) / size
        log_determinant = np.log(diagonal * ratios[0]).sum() + np.log(np.diag(factor[0])[:-2] ** 2 / penalty).sum()
        return MixedModel(
            log_determinant + size * (1 + np.log(2 * np.pi * variance)),
            dict(zip((*names, "noise"), np.sqrt(variance * np.r_[ratios, 1]), strict=True)),
            solution[-1],
            np.sqrt(variance) / factor[0][-1, -1],
            {"rater": cross @ np.r_[-solution, 1] / diagonal, "lecturer": solution[: widths[0]]},
        )

    optimum = minimize(lambda x: solve_equations(x).deviance, [-1.2, -0.8, -2.5], method="COBYQA")
    return solve_equations(optimum.x)


@pytest.fixture(scope="module")
def insteval(shared_data):
    return pd.read_csv(shared_data / "insteval.csv")


def read_insteval(frame, **options):
    return cct.Ratings.from_long(frame, subject="lecturer", rater="rater", facets="dept", **options)


def test_the_reference_reproduces_the_published_deviance(insteval):
    assert fit_mixed_model(insteval).deviance == pytest.approx(237721.769, abs=0.01)


def test_a_linear_model_of_insteval_agrees_with_maximum_likelihood(insteval):
    model = cct.Model(cct.Factors(identify="positive"), response=cct.Continuous(), terms=INSTEVAL_TERMS)
    fit, expected = model.fit(read_insteval(insteval, scale="continuous"), **SAMPLING), fit_mixed_model(insteval)
    posterior = fit.idata["posterior"].to_dataset() / LATENT_UNITS_PER_POINT
    variables = {"rater": "rater_shift_sd", "lecturer": "loading", "dept": "dept_shift_sd", "noise": "noise_sd"}
    draws = {name: posterior[variable] for name, variable in variables.items()} | {
        "slope": posterior["location_effect"]
    }
    table = pd.DataFrame({name: {"mean": float(x.mean()), "sd": float(x.std())} for name, x in draws.items()}).T
    table["expected"] = pd.Series(expected.sds | {"slope": expected.slope})
    estimates = {"rater": fit.summarize_facet("rater")["points"], "lecturer": fit.scores()["points"]}
    correlations = {name: np.corrcoef(x, expected.effects[name])[0, 1] for name, x in estimates.items()}
    print(len(insteval), fit, table, expected.slope_se, correlations, sep="\n")
    assert fit.converged
    assert ((table["mean"] - table["expected"]).abs() < table["sd"] / 2).all()
    assert table.loc["slope", "sd"] == pytest.approx(expected.slope_se, rel=0.1)
    assert min(correlations.values()) > 0.995


def test_an_ordinal_model_of_insteval_converges(insteval):
    model = cct.Model(cct.Factors(identify="positive"), cct.SharedThresholds(), terms=INSTEVAL_TERMS)
    fit = model.fit(read_insteval(insteval), **SAMPLING)
    print(fit, fit.effects(), sep="\n")
    assert fit.converged


def simulate_writing_test(rng, subject_count=130, item_count=3, rater_count=10, task_count=6):
    """Each subject writes three of the tasks, and two raters score each text. Return the table and the true values."""
    frame = pd.DataFrame(
        [
            (subject, item, rater, task)
            for subject in range(subject_count)
            for task in rng.choice(task_count, 3, replace=False)
            for rater in rng.choice(rater_count, 2, replace=False)
            for item in range(item_count)
        ],
        columns=["subject", "item", "rater", "task"],
    )
    subject, item, rater, _ = frame.to_numpy().T
    counts = {"subject": subject_count, "item": item_count, "rater": rater_count, "task": task_count}
    truth = {
        name: rng.normal(0, sd, [counts[facet] for facet in name.split("_")[:-1]]) for name, sd in TRUE_SDS.items()
    }
    truth["score"] = rng.normal(size=subject_count)
    latent = 1.5 * truth["score"][subject] + np.linspace(-0.5, 0.5, item_count)[item]
    latent += rng.normal(0, 0.5, rater_count)[rater] + rng.normal(0, 0.4, (subject_count, rater_count))[subject, rater]
    latent += rng.normal(0, 0.4, (subject_count, item_count))[subject, item]
    for name in TRUE_SDS:
        latent -= truth[name][tuple(frame[facet] for facet in name.split("_")[:-1])]
    return frame.assign(rating=1 + np.digitize(latent + rng.logistic(size=len(frame)), [-3, -1, 1, 3])), truth


def compute_coverage(table, values):
    return ((table["lower"] <= values) & (values <= table["upper"])).mean()


def test_the_default_model_recovers_task_effects_and_scores_new_subjects(tmp_path):
    frame, truth = simulate_writing_test(np.random.default_rng(0))
    is_new = frame["subject"] >= 100
    ratings = cct.Ratings.from_long(frame[~is_new], subject="subject", item="item", rater="rater", facets="task")
    fit = cct.fit(ratings, **SAMPLING)
    fit.save(tmp_path / "fit.nc")
    sds = fit.population().set_index("parameter").loc[[f"{name}_sd" for name in TRUE_SDS]]
    tasks, pairs = fit.summarize_facet("task"), fit.summarize_facet(["subject", "task"])
    coverage = {
        "score": compute_coverage(fit.scores(), truth["score"][:100]),
        "subject:task": compute_coverage(pairs, truth["subject_task_shift"][pairs["subject"], pairs["task"]]),
    }
    print(len(ratings), fit, sds, tasks, truth["task_shift"], coverage, sep="\n")
    assert fit.converged
    assert ((sds["mean"] - list(TRUE_SDS.values())).abs() < 3 * sds["sd"]).all()
    assert ((tasks["mean"] - truth["task_shift"] + truth["task_shift"].mean()).abs() < 3 * tasks["sd"]).all()
    assert all(0.8 <= value <= 0.97 for value in coverage.values())

    # Scoring fitted subjects as new ones, from a file without subjects, must reproduce their fitted scores.
    fit.save(tmp_path / "scorer.nc", subjects=False)
    scorer = cct.load(tmp_path / "scorer.nc")
    again, fitted = scorer.score_new(frame[frame["subject"] < 3]), fit.scores().head(3)
    new = scorer.score_new(frame[is_new].replace({"task": {0: 99}}))
    print(again, fitted, compute_coverage(new, truth["score"][100:]), sep="\n")
    np.testing.assert_allclose(again["points"], fitted["points"], atol=0.1)
    assert compute_coverage(new, truth["score"][100:]) >= 0.75
