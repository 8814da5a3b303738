"""The consensus answers, given the raters' competences. A negative or unknown competence carries no weight."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

MAX_COMPETENCE = 0.999  # two infallible raters who disagreed would rule out every option
TIE_TOLERANCE = 1e-6  # relative; competences come from an iterative solver


def option_probabilities(
    answers: np.ndarray, competence: np.ndarray, n_options: ArrayLike, prior: ArrayLike = 1.0
) -> np.ndarray:
    """Return, by item and option, the probability of being correct if raters know the answer or guess uniformly.

    Options are coded from 0, and `prior` is proportional to their prior probabilities.
    """
    clipped = np.clip(np.nan_to_num(competence), 0, MAX_COMPETENCE)[:, None]
    n = np.broadcast_to(n_options, answers.shape[1])
    evidence = np.log1p(n * clipped / (1 - clipped))  # log odds of an answer being given when right and when wrong
    options = np.arange(n.max())
    support = np.stack([np.sum(evidence, axis=0, where=answers == option) for option in options], axis=1)
    return softmax(np.where(options < n[:, None], support + np.log(prior), -np.inf), axis=1)


def select_answers(answers: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's most probable option among those that a rater gave, and whether another ties with it.

    The vote count decides between equal probabilities, as when every competence is 0.
    """
    votes = np.stack([(answers == option).sum(0) for option in range(probability.shape[1])], axis=1)
    candidates = np.where(votes > 0, probability, -1)
    best_votes = votes * np.isclose(candidates, candidates.max(1, keepdims=True), rtol=TIE_TOLERANCE, atol=0)
    return best_votes.argmax(1), (best_votes == best_votes.max(1, keepdims=True)).sum(1) > 1


def weighted_means(answers: np.ndarray, competence: np.ndarray) -> np.ndarray:
    """Return each item's mean answer, weighted by `competence`, or NaN if its total weight is 0."""
    weight = np.maximum(np.nan_to_num(competence), 0)
    total = weight @ ~np.isnan(answers)
    return weight @ np.nan_to_num(answers) / np.where(total > 0, total, np.nan)
