"""Scores as features for scikit-learn."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ccttools.api.facades import Model
from ccttools.api.selection.default import default_model
from ccttools.data import Ratings
from ccttools.utils.errors import DataError


class ScoreTransformer(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from subject ids to the mean and SD of each construct's score.

    Scores are those of a subject's last occasion. `fit` uses only the ratings of the training subjects, so nothing
    leaks in cross-validation. Other subjects are scored by `Fit.score_new`.

    Parameters
    ----------
    ratings : Ratings
        The ratings of all subjects.
    model : Model, optional
        The default is the `default_model` of the training ratings.
    fit_options : dict, optional
        Passed to `Model.fit`.

    Examples
    --------
    >>> pipeline = make_pipeline(cct.ScoreTransformer(ratings), LogisticRegression())
    >>> pipeline.fit(patients[:30], readmitted[:30]).predict_proba(patients[30:])
    """

    def __init__(self, ratings: Ratings, model: Model | None = None, fit_options: dict[str, Any] | None = None) -> None:
        self.ratings, self.model, self.fit_options = ratings, model, fit_options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to the ratings of the subjects in `X`.

        Parameters
        ----------
        X : array-like
            Subject ids, a row per subject.
        y : array-like, optional
            Ignored.

        Returns
        -------
        ScoreTransformer
            This transformer, with the `Fit` in `fit_`.
        """
        training = self._select_ratings(self._parse_subjects(X))
        self.fit_ = (self.model or default_model(training)).fit(
            training, **{"progress": False, **(self.fit_options or {})}
        )
        self.constructs_ = self.fit_.scores()["construct"].unique().tolist()
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """Score the subjects in `X`.

        Parameters
        ----------
        X : array-like
            Subject ids, a row per subject.

        Returns
        -------
        pandas.DataFrame
            A row per row of `X`, with the columns `<construct>_mean` and `<construct>_sd`.
        """
        check_is_fitted(self)
        subjects = self._parse_subjects(X)
        is_new = ~subjects.isin(self.fit_.ratings.labels["subject"])
        tables = [] if is_new.all() else [self.fit_.scores()]
        if is_new.any():
            tables.append(self.fit_.score_new(self._select_ratings(subjects[is_new])))
        scores = pd.concat(tables).drop_duplicates(["subject", "construct"], keep="last")
        # New ratings take the fit's type of label, which may be text where these are numbers.
        wide = scores.assign(subject=scores["subject"].astype(str)).pivot(index="subject", columns="construct")
        columns = [(moment, name) for name in self.constructs_ for moment in ("mean", "sd")]
        values = wide.loc[subjects.astype(str), columns].to_numpy(dtype=float)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(values, index, self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the column names of `transform`. `input_features` is ignored."""
        check_is_fitted(self)
        return np.array([f"{name}_{moment}" for name in self.constructs_ for moment in ("mean", "sd")], dtype=object)

    def _parse_subjects(self, X: Any) -> pd.Index:
        ids, width = np.asarray(X, dtype=object), max(len(self.ratings.subject_columns), 1)
        ids = ids[:, None] if ids.ndim == 1 else ids
        if ids.ndim != 2 or ids.shape[1] not in (1, width):
            raise DataError(f"Expected the subjects' ids, a row for each, not an array of shape {ids.shape}.")
        indices = [self.ratings.position("subject", row[0] if len(row) == 1 else tuple(row)) for row in ids]
        return self.ratings.labels["subject"][indices]

    def _select_ratings(self, subjects: pd.Index) -> Ratings:
        return self.ratings.take(self.ratings.labels["subject"].isin(subjects)[self.ratings.codes["subject"]])
