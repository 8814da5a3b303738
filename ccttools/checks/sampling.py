"""Convergence diagnostics of NUTS and ADVI."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ccttools.checks import figures
from ccttools.checks.result import CheckResult, Status, select_worst_status
from ccttools.inference.convergence import MAX_RHAT, MIN_BFMI, MIN_CHAINS, MIN_ESS, Convergence
from ccttools.posterior.draws import get_full_group
from ccttools.posterior.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes


NAME = "sampling"
MAX_SATURATION = 0.01  # proportion of draws that reach the maximum tree depth
LAST_STEPS = 100


def check_sampling(fit: Posterior) -> CheckResult:
    convergence = fit.record.convergence
    if convergence is None:
        return _check_optimiser(fit)
    statistics = get_full_group(fit.idata, "sample_stats")
    saturation = float(statistics["maxdepth_reached"].mean())
    rows: list[tuple[str, float, float, str, Status]] = [
        (
            "largest R-hat",
            convergence.max_rhat,
            MAX_RHAT,
            convergence.max_rhat_of,
            _convert_to_status(convergence.max_rhat <= MAX_RHAT),
        ),
        (
            "smallest bulk ESS",
            convergence.min_ess,
            MIN_ESS,
            convergence.min_ess_of,
            _convert_to_status(convergence.min_ess >= MIN_ESS),
        ),
        ("divergences", convergence.divergences, 0, "", _convert_to_status(not convergence.divergences)),
        ("share at full tree depth", saturation, MAX_SATURATION, "", "warn" if saturation > MAX_SATURATION else "pass"),
    ]
    if convergence.min_tail_ess is not None:
        tail_status = _convert_to_status(convergence.min_tail_ess >= MIN_ESS)
        rows.append(("smallest tail ESS", convergence.min_tail_ess, MIN_ESS, convergence.min_tail_ess_of, tail_status))
    if convergence.min_bfmi is not None:
        bfmi_status: Status = (
            "fail" if convergence.has_unexplored_energy else "warn" if convergence.has_low_bfmi else "pass"
        )
        rows.append(("smallest BFMI", convergence.min_bfmi, MIN_BFMI, "", bfmi_status))
    if convergence.chain_count is not None:
        rows.append(
            ("chains", convergence.chain_count, MIN_CHAINS, "", _convert_to_status(not convergence.has_single_chain))
        )
    if convergence.non_finite_of:
        rows.append(("NaN or infinite draws", np.nan, 0, convergence.non_finite_of, "fail"))
    if convergence.discarded_divergences:
        rows.append(("divergences in discarded draws", convergence.discarded_divergences, np.nan, "", "pass"))
    message = fit.record.verdict + _recommend_settings(convergence)
    if saturation > MAX_SATURATION:
        message += f" {saturation:.0%} of the draws hit the limit on tree depth, which makes sampling slow."
    table = pd.DataFrame(rows, columns=["diagnostic", "value", "limit", "variable", "status"])
    draw = partial(_draw_traces, logp=statistics["logp"].values)
    return CheckResult(NAME, select_worst_status(row[-1] for row in rows), message, table, draw)


def _recommend_settings(convergence: Convergence) -> str:
    if convergence.non_finite_of:
        return f" Correct the component that defines {convergence.non_finite_of}."
    if convergence.has_single_chain:
        return f" Fit again with chains={MIN_CHAINS} or more."
    if convergence.divergences:
        return " Fit again with a higher target_accept=, or with tighter priors on the SDs."
    if convergence.draw_shortfall > 1:
        return " Fit again with more draws=, or leave it out so that sampling goes on until it has converged."
    if convergence.has_low_bfmi:
        return (
            f" BFMI is {convergence.min_bfmi:.2f}, so the energy mixes slowly, but the chains are long enough for it."
        )
    return ""


def _convert_to_status(is_satisfied: bool) -> Status:
    return "pass" if is_satisfied else "fail"


def _check_optimiser(fit: Posterior) -> CheckResult:
    """Check an ADVI fit. The status is never "pass", because the approximation error is unknown."""
    loss, is_converged = fit.idata["optimization"]["loss"].values, fit.record.settings["settled"]
    table = pd.DataFrame(
        {
            "diagnostic": ["steps", "final loss", "means settled"],
            "value": [loss.size, np.nanmean(loss[-LAST_STEPS:]), float(is_converged)],
        }
    )
    message = f"{fit.record.verdict} Fit with method='nuts' before you rely on the intervals."
    return CheckResult(NAME, "warn" if is_converged else "fail", message, table, partial(_draw_loss, loss=loss))


def _draw_traces(axes: "Axes", logp: np.ndarray) -> None:
    for chain, values in enumerate(logp):
        axes.plot(values, linewidth=0.6, alpha=0.8, label=f"chain {chain}")
    axes.set(xlabel="draw (the chains should overlap, with no trend)", ylabel="log posterior density")
    figures.add_legend(axes)


def _draw_loss(axes: "Axes", loss: np.ndarray) -> None:
    start = loss.size // 20  # the initial losses would dominate the y-axis range
    axes.plot(np.arange(start, loss.size), loss[start:], linewidth=0.6, color=figures.COLOURS["pass"])
    axes.set(xlabel="step (the loss should level off)", ylabel="loss")
