"""The assignment of items to constructs, in the form that `factors=` takes."""

from typing import Any

import numpy as np

from ccttools.components.factors.rotation import find_primary_factors
from ccttools.posterior.draws import find_draws, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError


def extract_structure(fit: Posterior) -> dict[str, list[Any]]:
    """Return each construct's items, by their largest loading and strongest first. Omit constructs without items."""
    if "loading" not in fit.idata["posterior"]:
        raise ModelError("This model has no constructs; factors=3 looks for three.")
    loading = find_draws(fit.idata, "loading")
    mean = stack_chains(loading).mean(0)
    if "construct_sd" in fit.idata["posterior"]:
        mean = (stack_chains(loading) * stack_chains(find_draws(fit.idata, "construct_sd"))[:, None]).mean(0)
    order = np.argsort(-np.abs(mean).max(1), kind="stable")
    items, main_construct = fit.design.get_levels("item")[order], find_primary_factors(mean)[order]
    return {str(loading["construct"].values[k]): items[main_construct == k].tolist() for k in np.unique(main_construct)}
