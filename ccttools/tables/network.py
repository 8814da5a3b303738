"""The table of partial correlations between the items' truths."""

import numpy as np
import pandas as pd

from ccttools.components.factors.keying import count_shared_subjects
from ccttools.posterior.draws import find_draws, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.tables.summaries import summarize_draws
from ccttools.utils.errors import ModelError


def summarize_network(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Summarize each pair's partial correlation given all other items, with its marginal `correlation`."""
    if "partial_corr" not in fit.idata["posterior"]:
        raise ModelError("This model has no network; fit one with model.replace(truth=cct.Network()).")
    labels = fit.design.get_levels("item")
    first, second = np.triu_indices(len(labels), 1)
    partial, marginal = (
        stack_chains(find_draws(fit.idata, name))[:, first, second] for name in ("partial_corr", "item_corr")
    )
    return pd.DataFrame(
        {
            "item": labels[first],
            "other_item": labels[second],
            **summarize_draws(partial, ci_prob),
            "prob_positive": (partial > 0).mean(0),
            "correlation": marginal.mean(0),
            "n_subjects": count_shared_subjects(fit.design)[first, second],
        }
    )
