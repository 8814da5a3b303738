"""The variance decomposition of the ratings, rater agreement and the reliability of scores."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.tables.answer_key import summarize_accuracy
from ccttools.tables.noise import build_noise_variance
from ccttools.tables.points import compute_item_masks
from ccttools.tables.summaries import summarize_draws

SAMPLE_COUNT = 400


def compute_variance_proportions(fit: Posterior) -> xr.Dataset:
    """Return draws of each source's proportion of the within-item latent variance of the fitted ratings."""
    conditioned, design = ConditionedGraph.from_fitted_rows(fit), fit.design
    graph = conditioned.graph
    sources: dict[str, pt.TensorVariable] = {}
    for term in graph.terms.select_role("location"):
        sources[term.source] = sources.get(term.source, 0) + graph.build_lookup(term).gather_rows()
    noise = build_noise_variance(graph, fit.model.response)
    # With one subject, the variance of interest is between items.
    item = (
        design.compute_index("item")
        if design.count_levels(design.scoring_unit) > 1
        else np.zeros(len(design), dtype=int)
    )
    count = np.maximum(np.bincount(item), 1)

    def compute_within_item_variance(x: np.ndarray) -> float:
        return float((x @ x - (np.bincount(item, x) ** 2 / count).sum()) / x.size)

    evaluated = conditioned.evaluate_outputs(
        [noise, *sources.values()], Samples.from_idata(fit.idata, SAMPLE_COUNT), fit.record.seed
    )
    variances = np.array([[*map(compute_within_item_variance, parts), float(noise)] for noise, *parts in evaluated])
    proportions = variances / variances.sum(1, keepdims=True)
    return xr.Dataset({"share": (("sample", "source"), proportions)}, {"source": [*sources, "noise"]})


def summarize_reliability(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    if Capability.CLASSES in fit.model.traits:
        return summarize_accuracy(fit, ci_prob)
    design, proportions = fit.design, fit.get_derived_result(VARIANCE_PROPORTIONS)["share"]
    has_scores = "score" in fit.idata["posterior"]
    unit = design.scoring_unit if has_scores else design.qualify_name("cell")
    all_ratings = np.ones(len(design), dtype=bool)
    # An assumed halo gives proportions that depend on its prior, which the table's caveat states.
    note = _find_missing_replication(design, unit, all_ratings, needs_second_rater=False)
    rows = [
        ("variance_share", source, proportions.values[:, k], note)
        for k, source in enumerate(proportions["source"].values)
    ]
    has_raters = fit.ratings.has("rater")
    if has_raters:
        note = _find_missing_replication(design, unit, all_ratings, needs_second_rater=True)
        rows.append(("agreement", "one rating", proportions.values[:, 0], note))
    if has_scores:
        score, measures = find_draws(fit.idata, design.qualify_name("score")), compute_item_masks(fit)[0]
        for k, construct in enumerate(score["construct"].values):
            draws = stack_chains(score)[:, :, k]
            centred = draws - draws.mean(1, keepdims=True)
            estimate = centred.mean(0)
            squared_correlation = (centred @ estimate) ** 2 / (centred**2).sum(1) / (estimate @ estimate)
            note = _find_missing_replication(design, unit, measures[design.compute_index("item"), k], has_raters)
            rows.append(("reliability", construct, squared_correlation, note))
    table = pd.DataFrame(
        {
            "quantity": quantity,
            "of": str(of),
            **{k: np.nan if note else v[0] for k, v in summarize_draws(draws, ci_prob).items()},
        }
        for quantity, of, draws, note in rows
    )
    notes = [row[-1] for row in rows]
    return table.assign(note=notes) if any(notes) else table


def _find_missing_replication(design: Design, unit: str, mask: np.ndarray, needs_second_rater: bool) -> str:
    """Return why the ratings in `mask` cannot separate a `unit`'s true value from error, or "" if they can."""
    units = design.compute_index(unit)[mask]
    unit_count, name = pd.unique(units).size, "item of a subject" if unit.endswith("cell") else unit
    if unit_count == units.size:
        return f"the design cannot estimate this: no {name} has a second rating"
    if needs_second_rater and pd.unique(design.compute_index(unit, "rater")[mask]).size == unit_count:
        return f"the design cannot estimate this: no {name} has a second rater"
    return ""


VARIANCE_PROPORTIONS = DerivedResult("variance_shares", compute_variance_proportions)
