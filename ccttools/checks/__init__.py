"""Diagnostics, predictive checks and model comparison."""

from ccttools.checks.arviz_groups import add_arviz_groups
from ccttools.checks.comparison import compare
from ccttools.checks.prior_predictive import check_priors
from ccttools.checks.result import CheckResult, Checks
from ccttools.checks.suite import check_fit

__all__ = ["CheckResult", "Checks", "add_arviz_groups", "check_fit", "check_priors", "compare"]
