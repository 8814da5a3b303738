"""The check for anchors that have drifted since the earlier administration."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ccttools.checks import figures
from ccttools.checks.result import WORST_FIRST, CheckResult, select_worst_status
from ccttools.components.common.anchors import Anchors, find_anchors
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.utils.formatting import format_count, format_quoted

NAME = "anchor_drift"
SAMPLE_COUNT, SHIFT_STEP = 200, 0.05
FALSE_ALARM_RATE = 0.05  # over all anchors
WARNING_DISPLACEMENT, FAILURE_DISPLACEMENT = 0.2, 0.5  # in latent units
MIN_ANCHORS_FOR_MEDIAN = 3


def check_anchors(fit: Posterior) -> list[CheckResult]:
    """Return the check of an anchored fit, and no check for any other."""
    if (anchors := find_anchors(fit.model.terms)) is None:
        return []
    if not anchors.locations:
        return [CheckResult(NAME, "skipped", "No item, rater or other level has an anchored location.")]
    table = _estimate_displacements(fit, anchors)
    size, z = table["displacement"].abs(), (table["displacement"] / table["se"]).abs()
    is_clear = z > ndtri(1 - FALSE_ALARM_RATE / 2 / len(table))
    table = table.assign(
        lower=table["displacement"] - ndtri(0.975) * table["se"],
        upper=table["displacement"] + ndtri(0.975) * table["se"],
        status=np.select(
            [is_clear & (size > FAILURE_DISPLACEMENT), is_clear & (size > WARNING_DISPLACEMENT)],
            ["fail", "warn"],
            "pass",
        ),
    )
    table = table.iloc[np.lexsort([-z, table["status"].map(WORST_FIRST.index)])].reset_index(drop=True)
    message = f"None of {format_count(len(table), 'anchor')} has clearly drifted. Drift that all share cannot be seen."
    if len(flagged := table[table["status"] != "pass"]):
        names = "; ".join(f"{facet} {format_quoted(rows['label'])}" for facet, rows in flagged.groupby("facet"))
        advice = (
            "The link gives them less weight. To estimate one anew, give it a new label."
            if anchors.is_posterior
            else "They bias the link; leave their rows out of anchors=."
        )
        message = f"These anchors have drifted, by up to {flagged['displacement'].abs().max():.2f}: {names}. {advice}"
    draw = partial(
        figures.draw_bands,
        table=table,
        ids=["facet", "label"],
        quantity="displacement; positive gives lower ratings than before",
        point="displacement",
        band="95% interval",
    )
    return [CheckResult(NAME, select_worst_status(table["status"]), message, table, draw)]


def _estimate_displacements(fit: Posterior, anchors: Anchors) -> pd.DataFrame:
    """Per draw, a displacement is the modelled drift plus the Newton step that would zero the level's residuals."""
    design, samples = fit.design, Samples.from_idata(fit.idata, SAMPLE_COUNT)
    conditioned = ConditionedGraph.from_fitted_rows(fit)
    shifts = np.array([-SHIFT_STEP, 0, SHIFT_STEP])[:, None, None]
    expected = (1 - fit.model.response.cumulative(conditioned.graph, shifts)).sum(-1)
    sums: dict[str, list] = {facet: [] for facet in anchors.locations}
    for ((above, centre, below),) in conditioned.evaluate_outputs([expected], samples, fit.record.seed):
        residual, slope = centre - design.category, (above - below) / (2 * SHIFT_STEP)
        for facet, rows in sums.items():
            rows.append([design.count_ratings([facet], weights) for weights in (residual, residual**2, slope)])
    tables = []
    for facet, rows in sums.items():
        levels = anchors.find_anchored_levels(design, facet)
        is_rated = design.count_ratings([facet])[levels] > 0
        if not is_rated.any():
            continue
        residual, squares, slope = np.stack(rows, axis=1)[..., levels[is_rated]]
        displacement = residual / slope + (samples[f"{facet}_drift"][:, is_rated] if anchors.is_posterior else 0)
        if is_rated.sum() >= MIN_ANCHORS_FOR_MEDIAN:  # the shared part is confounded with the cohort's mean
            displacement -= np.median(displacement, axis=1, keepdims=True)
        columns = {
            "facet": facet,
            "label": design.get_levels(facet)[levels[is_rated]].astype(object),
            "displacement": displacement.mean(0),
            "se": np.sqrt(displacement.var(0) + (squares / slope**2).mean(0)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
