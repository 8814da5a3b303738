"""The features of a model, a model with ratings for any pair of them, and what each pair must support."""

from copy import deepcopy
from itertools import combinations

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import ccttools as cct
from ccttools.api.anchoring import apply_anchors
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.components.factors.visit_scores import UNPOOLED_SCORES
from ccttools.graph.evaluation import build_uncompiled_function, substitute_variables
from ccttools.inference.backend.density import build_density
from ccttools.posterior import rescoring
from ccttools.posterior.draws import Samples
from ccttools.tables.new_scores import build_scoring_design
from tests import designs
from tests.component_combinations import AS_BUILT, has_finite_gradient
from tests.unsampled import build_prior_fit

SUBJECT_COUNT, ITEM_COUNT, RATER_COUNT = 6, 5, 4
TRUTHS = ("constructs", "exploratory", "classes", "network", "independent")
SCORE_OPTIONS = ("groups", "testlets")  # settings of Factors
RESPONSES = ("partial credit", "continuous", "reconciled", "copied")
OTHERS = ("occasions", "cultures", "halo", "location terms", "precision terms", "outcome", "known", "anchors")
NO_MEANING, NOT_IDENTIFIABLE = "has no meaning", "is not identifiable"
WITHOUT_SCORES = ("classes", "network", "independent")
REJECTED = {
    ("exploratory", "testlets"): NOT_IDENTIFIABLE,
    ("exploratory", "anchors"): NO_MEANING,
    **{(truth, other): NO_MEANING for truth in WITHOUT_SCORES for other in ("outcome", "anchors")},
    **{("classes", other): NO_MEANING for other in (*RESPONSES, "halo", "location terms")},
    ("continuous", "known"): NO_MEANING,
    ("reconciled", "cultures"): NO_MEANING,
    ("copied", "cultures"): NO_MEANING,
    ("cultures", "known"): NO_MEANING,
}


def list_accepted_pairs():
    """Return all pairs of features, except the rejected ones and those that need two components in one slot."""

    def shares_slot(pair):
        has_other_truth = set(pair) & set(TRUTHS[2:]) and set(pair) & set(SCORE_OPTIONS)
        return set(pair) <= set(TRUTHS) or set(pair) <= set(RESPONSES) or has_other_truth

    pairs = combinations((*TRUTHS, *SCORE_OPTIONS, *RESPONSES, *OTHERS), 2)
    return [pair for pair in pairs if pair not in REJECTED and not shares_slot(pair)]


def build_ratings(features):
    sizes = {"subjects": SUBJECT_COUNT, "items": ITEM_COUNT, "raters": RATER_COUNT}
    frame = designs.build_visit_table(2, **sizes) if "occasions" in features else designs.build_table(**sizes)
    subject = frame["subject"].str[1:].astype(int)
    frame["cost"] = np.sin(subject + frame.get("occasion", 0))
    if "copied" in features:
        units = [role for role in ("subject", "occasion", "item") if role in frame]
        frame["rating"] = frame["rating"].mask(subject % 2 == 0, frame.groupby(units)["rating"].transform("first"))
    options = {"scale": "continuous" if "continuous" in features else range(1, 5)}
    if {"location terms", "precision terms"} & set(features):
        frame["task"], options["facets"] = np.array(["essay", "letter"])[subject % 2], "task"
    return designs.read_frame(frame, **options)


def build_truth(features, known):
    cultures = 1 + ("cultures" in features)
    if "classes" in features:
        return cct.Classes(cultures, known)
    if "network" in features or "independent" in features:
        return (cct.Network if "network" in features else cct.Independent)(cultures=cultures)
    constructs = {"a": ["i0", "i1", "i2"], "b": ["i3", "i4"]}
    return cct.Factors(
        2 if "exploratory" in features else constructs if "constructs" in features else None,
        groups=["group"] * ("groups" in features),
        testlets=[["i0", "i1"]] * ("testlets" in features),
        cultures=cultures,
    )


def build_model(features, ratings):
    """Return the model, or raise a ModelError if it rejects the combination."""
    key = ("s0", 2, "i1") if "occasions" in features else ("s0", "i1")
    known, has_classes = {key: 2} if "known" in features else None, "classes" in features
    responses = dict(zip(RESPONSES, (cct.PartialCredit, cct.Continuous, cct.Reconciled, cct.Copied), strict=True))
    default_response = cct.Condorcet if has_classes else cct.Ordinal
    response = next((responses[name] for name in features if name in responses), default_response)()
    terms = {
        "location terms": [cct.RandomEffect("task"), cct.FixedEffect("role")],
        "precision terms": [cct.RandomEffect("task", on="precision")],
        "known": [] if has_classes else [cct.KnownRatings(known)],
    }
    model = cct.Model(
        build_truth(features, known),
        cct.SharedThresholds() if response.requires_thresholds else None,
        [cct.Knowledge() if has_classes else cct.Shift(), *[cct.Halo()] * ("halo" in features)],
        response=response,
        terms=[term for name in features for term in terms.get(name, ())],
        outcomes=[cct.Outcome("cost", "normal")] * ("outcome" in features),
    )
    if "anchors" in features:
        # Anchoring drops known ratings that are the earlier fit's own object.
        model = apply_anchors(model, ratings, build_prior_fit(deepcopy(model), ratings, draws=20))
    model.build_design(ratings)
    return model


def check_operations(pair, directory):
    """Assert that the pair can be built, simulated, tabulated, saved, and used to predict and to score."""
    ratings = build_ratings(pair)
    model = build_model(pair, ratings)
    assert_likelihood_equals_pymc(model.build_graph(model.build_design(ratings)))
    if "known" in pair and "classes" not in pair:  # known ratings are data, which a simulation cannot condition on
        with pytest.raises(cct.ModelError, match="known_rating"):
            model.simulate(ratings, seed=1)
    else:
        assert len(model.simulate(ratings, seed=1).ratings) == len(ratings)

    fit = build_prior_fit(model, ratings, draws=4)
    fit.save(directory / "fit.nc")
    loaded = cct.load(directory / "fit.nc")
    assert loaded.model == fit.model
    consensus, culture_count = loaded.consensus(), 1 + ("cultures" in pair)
    assert len(consensus) == culture_count * len(ratings) // RATER_COUNT
    assert ("occasion" in consensus) == ("occasions" in pair)
    tables = [consensus, loaded.items(), loaded.raters(), loaded.population(), loaded.reliability()]
    has_scores = not set(pair) & set(WITHOUT_SCORES)
    tables += [loaded.scores()] if has_scores else []
    assert all(np.isfinite(table["mean"].astype(float)).all() for table in tables)

    new_rows = ratings.to_frame().query("subject == 's0'").replace({"subject": {"s0": "new"}, "rater": {"r0": "locum"}})
    rows = pd.concat([ratings.to_frame(), new_rows])
    predictions = loaded.predict(rows)
    pd.testing.assert_frame_equal(predictions, fit.predict(rows))
    assert np.isfinite(predictions.select_dtypes(float)).all(axis=None)
    if has_scores:
        assert has_finite_gradient(*build_scoring_density(loaded, new_rows, is_unpooled=False))
    if has_scores and "occasions" in pair:  # as for fit.change
        assert has_finite_gradient(*build_scoring_density(loaded, new_rows, is_unpooled=True))
    if (evaluator := PredictiveEvaluator(loaded)).high_dimensional_names:  # as for the predictive checks
        for distribution in next(evaluator.iterate_resampled(Samples.from_idata(loaded.idata, 1), seed=1)):
            assert np.isfinite(distribution.sample_replicate(np.random.default_rng(1))).all()


def assert_likelihood_equals_pymc(graph):
    """At a draw from the priors, the sum that is sampled equals PyMC's log-probability of the observed variables."""
    pymc_model = graph.model
    values = build_uncompiled_function([], pymc_model.free_RVs, seed=1)()
    point = {rv: pytensor.shared(x, shape=rv.type.shape) for rv, x in zip(pymc_model.free_RVs, values, strict=True)}
    expected = sum(pm.logp(rv, data, warn_rvs=False).sum() for rv, data in graph.observed_values.items())
    actual = sum(likelihood.build_total() for likelihood in graph.likelihoods.values())
    outputs = substitute_variables([actual, expected], point | graph.observed_values)
    actual, expected = pytensor.function([], outputs, mode=AS_BUILT)()
    assert np.isfinite(expected)
    assert actual == pytest.approx(expected, rel=1e-6)


def build_scoring_density(fit, new_rows, is_unpooled):
    scoring = build_scoring_design(fit, fit.ratings.new_ratings(new_rows))
    ones = [1.0] * fit.idata["posterior"].sizes["construct"]
    design = scoring.design.override_choices({UNPOOLED_SCORES: {"mean": ones, "sd": ones}} if is_unpooled else {})
    conditioned = rescoring.condition_on_ratings(fit, design, scoring.positions)
    known = rescoring.build_known_inputs(conditioned, Samples.from_idata(fit.idata, 4))[0]
    free = rescoring.build_free_graph(conditioned, known)
    return free, build_density(free, known)
