"""Cross-validation of models and baselines on held-out ratings."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ccttools.api.selection.default import default_model
from ccttools.data import Ratings
from ccttools.data.decoding import decode_categories, list_distinct_categories
from ccttools.graph.specification import build_validated_design
from ccttools.posterior.prediction import predict_probabilities
from ccttools.simulation.simulation import create_rng
from ccttools.studies.baselines import AVERAGES, BASELINES, Baselines
from ccttools.studies.fitter import Candidate, Sampling, require_candidate
from ccttools.studies.folds import assign_folds, compute_hold_out_units
from ccttools.studies.scoring import score_ratings, summarize_scores
from ccttools.studies.workers import Workers
from ccttools.tables.judged_subjects import read_rows_to_predict
from ccttools.utils.errors import DataError, ModelError, require_choice, require_integer, suggest_nearest_name
from ccttools.utils.formatting import PreformattedRepr

type Prediction = tuple[np.ndarray, bool | None]  # the probabilities, and whether the fit converged

REPR_COLUMNS = [
    "method",
    "log_loss",
    "log_loss_se",
    "log_loss_diff",
    "log_loss_diff_se",
    "rps",
    "accuracy",
    "converged",
]


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(PreformattedRepr):
    """The result of `cross_validate`.

    Attributes
    ----------
    hold_out : str
        The unit that was held out.
    summary : pandas.DataFrame
        A row per method, in ascending order of log-loss.
    fits : pandas.DataFrame
        A row per method and fold.
    predictions : pandas.DataFrame
        A row per method and held-out rating.
    probabilities : dict of str to numpy.ndarray
        By method, its rows of `predictions`, with a column per category index after `reverse=` is applied.
    """

    hold_out: str
    summary: pd.DataFrame
    fits: pd.DataFrame
    predictions: pd.DataFrame
    probabilities: dict[str, np.ndarray]

    def confusion(self, method: str | None = None) -> pd.DataFrame:
        """Count the held-out ratings by observed category (rows) and predicted category (columns).

        Parameters
        ----------
        method : str, optional
            A method in `summary`. The default is its first row.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> result.confusion("forest")
        """
        method = self.summary["method"].iloc[0] if method is None else method
        require_choice("method", method, tuple(self.probabilities))
        rows = self.predictions[self.predictions["method"] == method]
        return pd.crosstab(rows["rating"], rows["predicted"], dropna=False)

    def __repr__(self) -> str:
        held_out, folds = self.predictions["row"].nunique(), self.fits["fold"].nunique()
        table = self.summary[REPR_COLUMNS].to_string(index=False, float_format="{:.3f}".format, na_rep="")
        return f"Held out by {self.hold_out}: {held_out:,} ratings in {folds} fold{'s' * (folds > 1)}\n{table}"


def cross_validate(
    ratings: Ratings,
    models: Candidate | Mapping[str, Candidate] | None = None,
    *,
    hold_out: str = "ratings",
    folds: int = 5,
    first_folds: int | None = None,
    baselines: Sequence[str] = BASELINES,
    covariates: Sequence[str] | None = None,
    seed: int | None = None,
    method: str = "nuts",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    family: str | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> CrossValidation:
    """Fit each model and baseline without one fold of the ratings, predict that fold, and score it.

    Parameters
    ----------
    ratings : Ratings
        Categorical ratings.
    models : Model, callable or dict, optional
        A model, a function from training ratings to a model, or a dict of either by name. The default is
        `default_model`; `{}` scores only the baselines.
    hold_out : {"ratings", "forms", "subjects", "raters"}, default "ratings"
        The unit whose ratings share a fold. A form is one rater's ratings of one subject.
    folds : int, default 5
        The number of folds. With fewer units than `folds`, each unit is a fold.
    first_folds : int, optional
        Run only this number of the folds.
    baselines : sequence of str, optional
        Any of "mode", "median", "mean", "forest", "boosting", "forest on group means" and "boosting on
        group means". The default is all of them.
    covariates : sequence of str, optional
        The columns that the trees use. The default is all that describe a subject, an item or a rater.
    seed : int, optional
        The same seed gives the same folds, whichever methods are run.
    method, draws, tune, chains, cores, family
        As in `Model.fit`.
    workers : int, optional
        The number of local processes. The default uses every core.
    client : dask.distributed.Client, optional
        Run on this cluster instead of in local processes.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> result = cct.cross_validate(ratings, hold_out="forms", seed=1)
    >>> result.summary
    """
    build_validated_design(ratings)
    if ratings.is_continuous:
        raise ModelError("Cross-validation scores categories. Compare fits of continuous ratings with cct.compare.")
    baselines = [baselines] if isinstance(baselines, str) else list(dict.fromkeys(baselines))
    candidates = _resolve_candidates(models, baselines)
    folds = require_integer("folds", folds, 2)
    first_folds = folds if first_folds is None else require_integer("first_folds", first_folds, 1)
    sampling, pool = Sampling(method, draws, tune, chains, family=family), Workers(workers, client, cores)
    rng, units = create_rng(seed), compute_hold_out_units(ratings, hold_out)
    fold = assign_folds(units, folds, rng)
    seeds = rng.integers(2**31, size=fold.max() + 1).tolist()[:first_folds]
    baseline_set = Baselines(ratings, units, [covariates] if isinstance(covariates, str) else covariates)

    probabilities = {
        name: np.zeros((len(ratings), baseline_set.max_category_count)) for name in [*candidates, *baselines]
    }
    pairs = [(name, k) for k in range(len(seeds)) for name in probabilities]
    predictors = {name: partial(_predict_with_baseline, baseline_set, name) for name in baselines} | {
        name: partial(
            _predict_with_model, candidate, ratings, sampling, pool.compute_cores_per_fit(len(candidates) * len(seeds))
        )
        for name, candidate in candidates.items()
    }
    tasks = {(name, k): partial(_run_fold, name, predictors[name], fold, k, seeds[k]) for name, k in pairs}
    results, fits = dict(pool.run_tasks(tasks, "Cross-validating", progress)), []
    for name, k in pairs:
        probabilities[name][fold == k], converged, seconds = results[name, k]
        fits.append({"method": name, "fold": k + 1, "converged": converged, "seconds": seconds})

    rows = np.flatnonzero(fold < len(seeds))
    probabilities = {name: values[rows] for name, values in probabilities.items()}
    held_out = ratings.take(rows)
    category, sizes = held_out.codes["category"].to_numpy(), held_out.n_categories[held_out.codes["item"]]
    scores = {name: score_ratings(values, category, sizes) for name, values in probabilities.items()}
    for name in set(baselines) & set(AVERAGES):
        scores[name][["probability", "log_loss"]] = np.nan  # they give a category, and no probabilities
    fit_table = pd.DataFrame(fits).astype({"converged": "boolean"})
    summary = summarize_scores(scores, units[rows]).join(
        fit_table.groupby("method").agg(converged=("converged", "min"), seconds=("seconds", "sum")), on="method"
    )
    ids = _build_id_table(held_out).assign(row=rows, fold=fold[rows] + 1, rating=_decode_categories(held_out, category))
    predictions = pd.concat(
        [
            ids.assign(predicted=_decode_categories(held_out, values.argmax(1)), **scores[name]).assign(method=name)
            for name, values in probabilities.items()
        ],
        ignore_index=True,
    )
    leading_columns = ["method", "fold", "row"]
    predictions = predictions[[*leading_columns, *predictions.columns.drop(leading_columns)]]
    return CrossValidation(hold_out, summary, fit_table, predictions, probabilities)


def _resolve_candidates(models: Any, baselines: list[str]) -> dict[str, Candidate]:
    if not isinstance(models, Mapping):
        models = {"default": default_model} if models in (None, default_model) else {"model": models}
    for name in baselines:
        if name not in BASELINES:
            raise ModelError(
                f"There is no baseline {name!r}.{suggest_nearest_name(name, BASELINES)} See {', '.join(BASELINES)}."
            )
    for name, model in models.items():
        if name in baselines:
            raise ModelError(f"{name!r} is the name of a baseline; give the model another.")
        require_candidate(model)
    if not models and not baselines:
        raise ModelError("There is nothing to score: give a model or a baseline.")
    return dict(models)


def _run_fold(
    name: str, predict: Callable[..., Prediction], fold: np.ndarray, k: int, seed: int
) -> tuple[np.ndarray, bool | None, float]:
    started = time.perf_counter()
    try:
        predicted, converged = predict(np.flatnonzero(fold != k), np.flatnonzero(fold == k), seed)
    except (DataError, ModelError) as error:
        raise type(error)(f"In fold {k + 1} of {name!r}: {error}") from error
    return predicted, converged, time.perf_counter() - started


def _predict_with_baseline(
    baseline_set: Baselines, name: str, train: np.ndarray, test: np.ndarray, seed: int
) -> Prediction:
    return baseline_set.predict_probabilities(name, train, test, np.random.default_rng(seed)), None


def _predict_with_model(
    candidate: Candidate,
    ratings: Ratings,
    sampling: Sampling,
    cores: int,
    train: np.ndarray,
    test: np.ndarray,
    seed: int,
) -> Prediction:
    fit = sampling.fit_candidate(candidate, ratings.take(train), seed, cores)
    return predict_probabilities(fit, read_rows_to_predict(fit, ratings.take(test))), fit.converged


def _build_id_table(ratings: Ratings) -> pd.DataFrame:
    labels, codes = ratings.labels, ratings.codes
    return pd.DataFrame({role: labels[role][codes[role]] for role in labels if ratings.has(role)}, index=codes.index)


def _decode_categories(ratings: Ratings, category: np.ndarray) -> pd.Categorical:
    """Decode the category indices in `category` to the original coding."""
    codes = decode_categories(ratings, ratings.codes["item"].to_numpy(), category).tolist()
    return pd.Categorical(codes, list_distinct_categories(ratings), ordered=True)
