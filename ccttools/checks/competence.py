"""Detection of raters who answer at random. A low competence absorbs their noise, so residuals do not show it."""

from functools import partial

import numpy as np
import pandas as pd

from ccttools.checks import figures
from ccttools.checks.replicate_comparison import BAND_QUANTILES
from ccttools.checks.result import CheckResult, select_worst_status
from ccttools.graph.capability import Capability
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.utils.formatting import format_quoted

NAME = "rater_competence"
LOW_COMPETENCE_RATIO = 0.5  # relative to the median rater
FAIL_PROBABILITY, WARN_PROBABILITY = 0.99, 0.9
DRAWS = 500


def check_competence(fit: Posterior) -> CheckResult:
    """Flag raters with low relative competence. Partial pooling accounts for the number of raters."""
    if NAME not in fit.idata["posterior"] or fit.design.count_levels("rater") < 3:
        reason = "It needs three raters and Competence(); without them, infit_outfit shows a noisy rater."
        if Capability.CLASSES in fit.model.traits:
            reason = "It needs three raters with a competence; fit.raters() shows how well each does."
        return CheckResult(NAME, "skipped", reason)
    draws = Samples.from_idata(fit.idata, DRAWS)[NAME]
    relative = draws / np.median(draws, axis=1, keepdims=True)
    low_probability, (lower, upper) = (
        (relative < LOW_COMPETENCE_RATIO).mean(0),
        np.quantile(relative, BAND_QUANTILES, axis=0),
    )
    table = pd.DataFrame(
        {
            "rater": fit.design.get_levels("rater"),
            "mean": relative.mean(0),
            "lower": lower,
            "upper": upper,
            "prob_low": low_probability,
            "status": np.select(
                [low_probability > FAIL_PROBABILITY, low_probability > WARN_PROBABILITY], ["fail", "warn"], "pass"
            ),
        }
    ).sort_values(["prob_low", "mean"], ascending=[False, True], ignore_index=True)
    status = select_worst_status(table["status"].unique())
    message = "No rater is clearly out of step with the consensus."
    if status != "pass":
        flagged_raters = table.loc[table["status"] == status, "rater"].tolist()
        message = (
            f"Rater {format_quoted(flagged_raters[:1])} follows the consensus only {table['mean'][0]:.0%} as closely "
            "as the median rater, and may be answering at random. "
            f"{f'So may {format_quoted(flagged_raters[1:])}. ' * (len(flagged_raters) > 1)}"
            "The model already gives such ratings little weight. Find out what happened, and consider a fit "
            "without them, with ratings.take()."
        )
    quantity = "competence, as a share of the median rater's"
    draw = partial(figures.draw_bands, table=table, ids=["rater"], quantity=quantity, point="mean", band="95% interval")
    return CheckResult(NAME, status, message, table, draw)
