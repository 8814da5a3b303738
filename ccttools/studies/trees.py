"""Random forest and boosting, as functions from features to category probabilities."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import log_loss

from ccttools.likelihood.cumulative import compute_category_probabilities
from ccttools.studies.folds import assign_folds

TREE_COUNT, MIN_LEAF_SIZE = 200, 8
BOOSTER_COUNT, ITERATIONS_PER_CHECK, MAX_ITERATIONS = 3, 40, 800


def predict_with_forest(
    features: np.ndarray, category: np.ndarray, units: np.ndarray, test_features: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return probabilities for `test_features`, with a column per category up to the maximum in `category`."""
    per_tree = max(1, round(0.6 * len(category)))
    learner = RandomForestClassifier(
        TREE_COUNT,
        min_samples_leaf=MIN_LEAF_SIZE,
        max_features=0.25,
        max_samples=per_tree,
        random_state=rng.integers(2**31),
    ).fit(features, category)
    probabilities = np.zeros((len(test_features), category.max() + 1))
    probabilities[:, learner.classes_] = learner.predict_proba(test_features)
    return probabilities


def predict_with_boosting(
    features: np.ndarray, category: np.ndarray, units: np.ndarray, test_features: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return category probabilities from a continuation-ratio model, in which all categories share the trees.

    The prediction is the mean of `BOOSTER_COUNT` boosters, each stopped early on a different subset of `units`.
    """
    max_category = category.max()
    row, step = np.nonzero(np.arange(max_category) <= category[:, None])
    steps, continued = np.column_stack([step, features[row]]), category[row] > step
    if continued.all() or not continued.any():
        return np.eye(max_category + 1)[np.full(len(test_features), max_category)]
    test_steps = np.column_stack(
        [np.tile(np.arange(max_category), len(test_features)), test_features.repeat(max_category, axis=0)]
    )
    fold = assign_folds(units, 2 * BOOSTER_COUNT, rng)[row]
    boosters = [
        _fit_with_early_stopping(steps, continued, fold == k, rng) for k in range(min(BOOSTER_COUNT, fold.max() + 1))
    ]
    continuation = np.mean([booster.predict_proba(test_steps)[:, 1] for booster in boosters], axis=0)
    survival = continuation.reshape(len(test_features), max_category).cumprod(axis=1)
    return compute_category_probabilities(1 - survival)


def _fit_with_early_stopping(
    features: np.ndarray, outcome: np.ndarray, is_validation: np.ndarray, rng: np.random.Generator
) -> HistGradientBoostingClassifier:
    """Stop on the loss of the `is_validation` rows. scikit-learn's random validation split would split the units."""
    booster = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_leaf_nodes=12,
        min_samples_leaf=30,
        l2_regularization=10,
        max_features=0.3,
        max_bins=127,
        early_stopping=False,
        warm_start=True,
        random_state=rng.integers(2**31),
    )
    is_training = ~is_validation if np.unique(outcome[~is_validation]).size == 2 else np.ones_like(is_validation)
    best_loss = np.inf
    for iteration_count in range(ITERATIONS_PER_CHECK, MAX_ITERATIONS + 1, ITERATIONS_PER_CHECK):
        booster.set_params(max_iter=iteration_count).fit(features[is_training], outcome[is_training])
        loss = log_loss(outcome[is_validation], booster.predict_proba(features[is_validation]), labels=[False, True])
        if loss > best_loss * 0.998:
            break
        best_loss = loss
    return booster
