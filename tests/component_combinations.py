"""Random combinations of components on random designs, and the properties that each must have."""

import re

import numpy as np
import pandas as pd
import pytensor
import xarray as xr
from pytensor.graph.traversal import ancestors

import ccttools as cct
from ccttools.graph.evaluation import AS_BUILT
from ccttools.inference.backend.density import build_density
from ccttools.posterior import rescoring
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import extend_with_fitted_ratings
from ccttools.posterior.metadata import Record
from tests import designs

MAX_ATTEMPTS = 30
# Rejections of options that conflict, whatever the ratings.
OPTION_CONFLICTS = (
    "needs to know each construct's items",
    "an assumed halo is measured against scores",
    "difficulty per item cannot be told from unpooled item thresholds",
    "raters of different cultures have no common truth",
)


def list_expected_rejections(ratings):
    """Return the patterns of the rejections that the layout of `ratings` can justify."""
    counts, categories = {role: len(labels) for role, labels in ratings.labels.items()}, ratings.n_categories
    applies = {
        "at least two subjects|with one subject|several subjects|rates an item twice": counts["subject"] == 1,
        "need more than 6 subjects": counts["subject"] <= 6,
        "two named raters|needs named raters|is rated twice": counts["rater"] == 1,
        "2 cultures need at least 4 named raters": counts["rater"] < 4,
        "three categories|no two of 2 categories|with so few categories": categories.max() == 2,
        "the same number of categories": len(set(categories)) > 1,
    }
    return [*OPTION_CONFLICTS, *(pattern for pattern, is_expected in applies.items() if is_expected)]


def draw_valid_combination(seed):
    """Return a model, ratings and the design. Conflicting draws are repeated; any other rejection is raised."""
    rng = np.random.default_rng(seed)
    for _ in range(MAX_ATTEMPTS):
        build_model, ratings = draw_combination(seed, rng)
        try:
            model = build_model()
            design = model.build_design(ratings)
        except cct.ModelError as error:
            if not re.search("|".join(list_expected_rejections(ratings)), str(error)):
                raise
        else:
            return model.resolve_settings(design), ratings, design
    raise AssertionError(f"Seed {seed} gave no valid combination in {MAX_ATTEMPTS} attempts.")


def draw_combination(seed, rng):
    """Return a function that builds the model, which may raise ModelError, and ratings for it."""

    def draw_option(*options):
        return options[rng.integers(len(options))]

    def draw_rare_flag():
        return bool(rng.random() < 0.2)

    over_time, continuous, raters = draw_rare_flag(), draw_rare_flag(), draw_option(1, 3, 4, 4, 4)
    categories = draw_option(2, 4, 5, [2, 3, 5, 5, 4, 3])
    if over_time:
        frame = designs.build_visit_table(subjects=6, items=6, raters=raters)
    else:
        frame = designs.build_table(draw_option(1, 7, 7, 7), 6, raters, 5 if continuous else categories)
    if frame["subject"].nunique() > 1:
        frame = frame[rng.random(len(frame)) < draw_option(1, 1, 0.7)]
    else:  # complete and varied, so that the table is readable
        frame["rating"] = 1 + np.arange(len(frame)) % 2
    scale = {f"i{k}": range(1, n + 1) for k, n in enumerate(np.broadcast_to(4 if over_time else categories, 6))}
    ratings = designs.read_frame(frame, scale="continuous" if continuous else scale)

    def build_model():
        def build_factors():
            return cct.Factors(
                draw_option(None, designs.TWO_CONSTRUCTS, designs.TWO_CONSTRUCTS, 2),
                draw_option("standardized", "standardized", "positive", "marker"),
                draw_option(None, "group", "years"),
                "group" if draw_rare_flag() else None,
                correlated=not draw_rare_flag(),
                intercepts=not draw_rare_flag(),
                residual=draw_option("auto", "auto", False, "item"),
                change=draw_option(None, "none", "steps", "trend", "drift") if over_time else None,
                groups=["group"] * (seed % 5 == 0),
            )

        truth = draw_option(
            build_factors,
            build_factors,
            build_factors,
            cct.Independent,
            cct.Network,
            lambda: cct.Independent(cultures=2),
        )()
        thresholds = draw_option(
            *(cct.FixedThresholds(), cct.SharedThresholds(), cct.RaterThresholds()),
            *(cct.ItemThresholds(), cct.ItemThresholds(pooled=False), cct.ItemThresholds(by_rater=True)),
        )
        family = draw_option("lognormal", "gamma")
        rater_effects = [
            cct.Shift(draw_option(None, "role"), "role" if draw_rare_flag() else None),
            cct.Scale(family=family, by_item=draw_rare_flag()),
            cct.Competence(draw_option(None, "role"), family=family, by_item=draw_rare_flag()),
            cct.Halo(by_item=draw_rare_flag(), assumed=draw_rare_flag()),
            cct.ItemBias(),
            cct.GroupBias("group"),
        ]
        return cct.Model(
            truth,
            None if continuous else thresholds,
            [effect for effect in rater_effects if rng.random() < 0.3],
            draw_option(None, None, cct.Difficulty("item", family), cct.Difficulty("cell", family)),
            cct.Continuous()
            if continuous
            else (cct.Reconciled if seed % 4 == 1 else cct.Ordinal)(draw_option("logit", "probit")),
        )

    return build_model, ratings


def check_combination(seed, directory):
    """Assert that a random valid combination supports every operation."""
    model, ratings, design = draw_valid_combination(seed)
    graph = model.build_graph(design)
    assert set(graph.model.free_RVs) <= set(ancestors(graph.model.observed_RVs))
    assert has_finite_gradient(graph, build_density(graph))

    simulation = model.simulate(ratings, seed=seed)
    simulated = simulation.ratings.codes
    assert np.isfinite(simulated["category"]).all()
    assert ratings.is_continuous or (simulated["category"] < ratings.n_categories[simulated["item"]]).all()

    # The true values, repeated, are placeholders for draws.
    posterior = simulation.parameters.expand_dims(chain=[0], draw=range(4))
    record = Record("advi", 0, {"settled": True, "family": "none"}, None, design.choices, [], [], "", {}, 0.0)
    fit = cct.Fit(model, ratings, xr.DataTree.from_dict({"posterior": posterior}), record)
    fit.save(directory / "fit.nc")
    loaded = cct.load(directory / "fit.nc")
    assert loaded.model == model
    assert loaded.predict(ratings).equals(fit.predict(ratings))
    if "loadings" in model.traits:  # a new rater and a new subject
        frame = ratings.to_frame().replace({"subject": {"s1": "new"}, "rater": {"r0": "locum"}})
        new = ratings.new_ratings(frame[frame["subject"] == "new"])
        extension = extend_with_fitted_ratings(loaded, new, np.array([-1]))
        conditioned = rescoring.condition_on_ratings(loaded, extension.design, extension.positions)
        known = rescoring.build_known_inputs(conditioned, Samples.from_idata(loaded.idata, 4))[0]
        free = rescoring.build_free_graph(conditioned, known)
        assert has_finite_gradient(free, build_density(free, known))
    if "loadings" in model.traits and design.over_time:
        visits = pd.DataFrame({"subject": ["s0", "s2"], "occasion": [4, 2], "time": [120, 60]})
        assert np.isfinite(loaded.forecast(visits)["points"]).all()


def has_finite_gradient(graph, density):
    rng = np.random.default_rng(0)
    gradients = pytensor.grad(density.log_density, density.inputs)
    point = [block.start + rng.normal(0, 0.3, block.start.shape) for block in graph.coordinates.blocks.values()]
    with pytensor.config.change_flags(cxx=""):
        values = pytensor.function(density.inputs, [density.log_density, *gradients], mode=AS_BUILT)(*point)
    return all(np.isfinite(value).all() for value in values)
