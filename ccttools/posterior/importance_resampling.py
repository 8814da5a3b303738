"""Importance weights that leave out an observation, or the shrinkage of scores toward their group."""

import numpy as np
import pytensor.tensor as pt
from scipy.special import softmax

from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph


def compute_loo_weights(log_likelihood: np.ndarray) -> np.ndarray:
    """Return truncated importance weights (Ionides 2008) by sample and unit, which sum to 1 over the samples.

    Pareto smoothing would fit a tail for each rating, which takes longer than all other checks together.
    """
    weights = np.minimum(softmax(-log_likelihood, axis=0), len(log_likelihood) ** -0.5)
    return weights / weights.sum(0)


def resample_by_weight(weights: np.ndarray) -> np.ndarray:
    """Return sample indices by systematic resampling. Each column of `weights` sums to 1."""
    quantiles = (np.arange(len(weights)) + 0.5) / len(weights)
    indices = np.stack([np.searchsorted(column, quantiles) for column in weights.cumsum(0).T], axis=1)
    return np.minimum(indices, len(weights) - 1)


def resample_without_covariates(fit: Posterior, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Resample from each subject's conditional prior to one normal prior for the population.

    Return the sample indices, by sample and subject, and each subject's effective sample size.
    """
    score, conditioned = samples["score"].astype(float), ConditionedGraph.from_fitted_rows(fit)
    _, n_subjects, n_constructs = score.shape
    prior = [pt.broadcast_to(part, score.shape[1:]) for part in conditioned.graph.offers["score_prior"]]
    mean, sd = np.stack(list(conditioned.evaluate_outputs(prior, samples, fit.record.seed)), axis=1)
    correlated = "construct_corr" in fit.idata["posterior"]
    correlation = samples["construct_corr"] if correlated else np.eye(n_constructs)[None]

    centre = mean.mean(1, keepdims=True)
    between = (mean - centre).transpose(0, 2, 1) @ (mean - centre) / n_subjects
    within = correlation * (sd.transpose(0, 2, 1) @ sd) / n_subjects
    log_weight = _compute_normal_log_density(score - centre, between + within)
    log_weight -= _compute_normal_log_density((score - mean) / sd, correlation) - np.log(sd).sum(2)
    weight = np.exp(log_weight - log_weight.max(0))
    weight /= weight.sum(0)
    return resample_by_weight(weight), (1 / (weight**2).sum(0)).round().astype(int)


def _compute_normal_log_density(x: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return -0.5 * (((x @ np.linalg.inv(covariance)) * x).sum(2) + np.linalg.slogdet(covariance)[1][:, None])
