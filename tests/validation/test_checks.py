"""The power and the false alarms of `fit.check()`, at the paper's example size, and its results on real essays.

Each data set takes its item parameters, effects and SDs from one draw of the default model's fit to the example data,
and has new patients, raters, residuals and ratings. The fits to them are short, so the sampling check, which
requires a long run, is counted separately.
"""

import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest

import ccttools as cct

SEEDS = range(1001, 1021)
MAX_FALSE_ALARMS, MIN_DETECTIONS = 2, 18
ONE_CORE = {"cores": 1, "progress": False}
SHORT = {"draws": 200, "chains": 2}
SHARED = ["item_intercept", "threshold", "truth_sd", "shift_sd", "scale_sd", "competence_sd", "item_bias_sd", "halo_sd"]
CONSTRUCT_PARAMETERS = ["loading", "construct_corr", "score_effect", "rater_shift_effect"]


@dataclass(frozen=True)
class Case:
    """Ratings with a fault, the model to fit, the check that must fail, and substrings of its message."""

    ratings: cct.Ratings
    model: cct.Model
    check: str = ""
    words: tuple[str, ...] = ()
    split: tuple[set, set] | None = None


def draw_parameters(source, seed, names=(*SHARED, *CONSTRUCT_PARAMETERS)):
    posterior, rng = source.idata["posterior"].to_dataset(), np.random.default_rng([seed, 0])
    draw = posterior.isel({dim: rng.integers(posterior.sizes[dim]) for dim in ("chain", "draw")})
    return {name: draw[name].values for name in names}


def simulate_ratings(source, seed, **changes):
    return source.model.simulate(source.ratings, seed=seed, parameters=draw_parameters(source, seed) | changes).ratings


def inject_no_fault(source, seed, rng):
    return Case(simulate_ratings(source, seed), source.model)


def inject_random_rater(source, seed, rng):
    ratings, rater = simulate_ratings(source, seed), rng.integers(10)
    codes = ratings.codes
    category = np.where(codes["rater"] == rater, rng.integers(5, size=len(codes)), codes["category"])
    words = (f"Rater {ratings.labels['rater'][rater]!r} ", "at random")
    return Case(ratings.with_categories(category), source.model, "rater_competence", words)


def inject_omitted_halo(source, seed, rng):
    model = source.model.replace(raters=[effect for effect in source.model.raters if not isinstance(effect, cct.Halo)])
    return Case(simulate_ratings(source, seed, halo_sd=0.5), model, "halo", ("Add Halo()",))


def inject_two_cultures(source, seed, rng):
    """Each half of the raters has its own scores and residuals; the items and the effects are common."""
    first = simulate_ratings(source, seed)
    second = source.model.simulate(source.ratings, seed=seed + 10**6, parameters=draw_parameters(source, seed)).ratings
    dissenting, raters = rng.permutation(10) < 5, first.labels["rater"]
    category = np.where(dissenting[first.codes["rater"]], second.codes["category"], first.codes["category"])
    split = set(raters[dissenting]), set(raters[~dissenting])
    return Case(first.with_categories(category), source.model, "cultures", ("more than one culture",), split)


def inject_missed_construct(source, seed, rng):
    """Ten items measure each of two constructs, and the model has one."""
    items, in_second = source.ratings.labels["item"], rng.permutation(20) < 10
    true = cct.default_model(source.ratings, {"a": list(items[~in_second]), "b": list(items[in_second])})
    loading = draw_parameters(source, seed)["loading"].sum(1, keepdims=True) * np.c_[~in_second, in_second]
    parameters = draw_parameters(source, seed, SHARED) | {
        "loading": loading,
        "construct_corr": np.array([[1, 0.5], [0.5, 1]]),
    }
    ratings = true.simulate(source.ratings, seed=seed, parameters=parameters).ratings
    split = set(items[in_second]), set(items[~in_second])
    model = cct.default_model(ratings)  # its testlets would describe the second construct
    model = model.replace(truth=replace(model.truth, testlets=()))
    return Case(ratings, model, "item_correlations", ("a further construct",), split)


def inject_misplaced_item(source, seed, rng):
    ratings = simulate_ratings(source, seed)
    items, listed = ratings.labels["item"], ratings.covariate("construct", "item").to_numpy(dtype=object).copy()
    item, names = rng.integers(20), sorted(set(listed))
    true = listed[item]
    listed[item] = rng.choice([name for name in names if name != true])
    model = cct.default_model(ratings, {name: list(items[listed == name]) for name in names}, "offence", "role")
    return Case(ratings, model, "item_placement", (f"Item {items[item]!r} is", f"follows {true!r}"))


def is_named(case, message):
    """For a split, the message must list two groups, with at most one label in the wrong group."""
    if not all(words in message for words in case.words):
        return False
    if case.split is None:
        return True
    left, _, right = message.split(". ")[0].partition(", and ")
    groups = [{label for label in set.union(*case.split) if repr(label) in text} for text in (left, right)]
    wrong = min(len(groups[0] - a) + len(groups[1] - b) for a, b in (case.split, case.split[::-1]))
    return min(map(len, groups)) >= 3 and wrong <= 1


def fit_and_check(inject_fault, source, seed):
    case = inject_fault(source, seed, np.random.default_rng([seed, 1]))
    with warnings.catch_warnings(action="ignore", category=cct.ConvergenceWarning):
        fit = case.model.fit(case.ratings, seed=seed, **SHORT, **ONE_CORE)
    checks = fit.check()
    flagged = {c.name: c.status for c in checks if c.status in ("warn", "fail") and c.name != "sampling"}
    convergence = fit.record.convergence
    print(
        f"  {inject_fault.__name__} {seed}: R-hat {convergence.max_rhat:.2f}, "
        f"{convergence.divergences} divergences, {flagged}",
        flush=True,
    )
    return case, checks, flagged


@pytest.fixture(scope="module")
def source(example_ratings):
    return cct.fit(example_ratings, "construct", "offence", "role", seed=1, **ONE_CORE)


def test_few_false_alarms(source):
    flagged = [fit_and_check(inject_no_fault, source, seed)[2] for seed in SEEDS]
    failing = sum("fail" in statuses.values() for statuses in flagged)
    print(f"No fault: {failing} of {len(SEEDS)} have a fail; {sum(map(bool, flagged))} have a fail or a warning.")
    print(f"  {Counter(pair for statuses in flagged for pair in statuses.items())}")
    assert failing <= MAX_FALSE_ALARMS


@pytest.mark.parametrize(
    "inject_fault",
    [inject_misplaced_item, inject_missed_construct, inject_random_rater, inject_two_cultures, inject_omitted_halo],
)
def test_an_injected_fault_is_detected_and_named(source, inject_fault):
    outcomes = Counter()
    for seed in SEEDS:
        case, checks, _ = fit_and_check(inject_fault, source, seed)
        result = checks[case.check]
        named = is_named(case, result.message)
        outcomes[result.status, named] += 1
        if result.status != "fail" or not named:
            print(f"    missed ({result.status}): {result.message}")
    print(
        f"{inject_fault.__name__}: {case.check} fails and names it in {outcomes['fail', True]} of {len(SEEDS)}; "
        f"fails without naming it in {outcomes['fail', False]}; warns and names it in {outcomes['warn', True]}."
    )
    assert outcomes["fail", True] >= MIN_DETECTIONS


def test_the_default_model_fits_real_essays_better_than_the_papers(shared_data):
    items = ["k1", "k2", "k3", "k4", "k5"]
    ratings = cct.Ratings.from_wide(shared_data / "sirt_ratings2.csv", items=items, subject="idstud", rater="rater")
    fits = {
        "paper": cct.extended_ltrm().fit(ratings, seed=1, **ONE_CORE),
        "default": cct.fit(ratings, seed=1, **ONE_CORE),
    }
    use = {name: fit.check()["category_use"] for name, fit in fits.items()}
    with pytest.warns(UserWarning, match="cross_validate"):
        ranking = cct.compare(fits)
    print("", *(f"{name}: {fits[name].record.verdict}\n{use[name]!r}" for name in fits), ranking.to_string(), sep="\n")
    assert (use["paper"].status, use["default"].status) == ("fail", "pass")
    assert ranking["model"].tolist() == ["default", "paper"]
    assert abs(ranking["elpd_diff"][1]) > 4 * ranking["dse"][1]
