"""Draws of each judge's biases and information, from their ratings and the draws of the reference points."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from ccttools.components.judges.judges import find_judges, find_reference_ratings
from ccttools.components.judges.predictors import average_by_index, encode_judge_covariates
from ccttools.data.decoding import decode_points, reflect_points
from ccttools.design.formula import Encoding
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.tables.judged_subjects import compute_fitted_predictors, extend_to_all_subjects, get_judge_coding
from ccttools.tables.points import AVERAGE_RATINGS, compute_item_masks, compute_raw_points

SAMPLE_COUNT = 400
TOLERANCE = 1e-8


@dataclass(frozen=True)
class Forms:
    """The forms on one construct: their `subject` and `rater`, and the weights by form and rating of their means.

    `observed` holds the forms' mean ratings, and `expected` by sample the reference points on the same items.
    """

    subject: np.ndarray
    rater: np.ndarray
    weights: csr_array
    observed: np.ndarray
    expected: np.ndarray

    @classmethod
    def from_view(cls, view: Posterior, construct: int, cell_draws: np.ndarray) -> "Forms":
        """`cell_draws` are the expected ratings by sample and cell, in the original coding."""
        design, ratings = view.design, view.ratings
        measures, is_negative = (mask[:, construct] for mask in compute_item_masks(view))
        item = design.compute_index("item")
        rows = np.flatnonzero(measures[item])
        levels, form, sizes = np.unique(design.compute_index("subject", "rater")[rows], False, True, True)
        weights = csr_array((1 / sizes[form], (form, rows)), (levels.size, len(design)))
        is_reflected = (is_negative != ratings.reversed)[item]
        signs, origins = 1.0 - 2 * is_reflected, is_reflected * reflect_points(ratings, item, 0.0)
        cell, rater = design.compute_index("cell"), design.compute_index("rater")

        def compute_item_offsets(values: np.ndarray) -> np.ndarray:
            """Forms that lack different items would otherwise differ by those items' means."""
            selected, offsets = pd.Series(values[rows]), np.zeros(values.size)
            offsets[rows] = selected.groupby([rater[rows], item[rows]]).transform("mean")
            offsets[rows] -= selected.groupby(rater[rows]).transform("mean").to_numpy()
            return offsets

        values = origins + signs * decode_points(ratings, item, compute_raw_points(ratings, design))
        observed = weights @ (values - compute_item_offsets(values))
        origins = origins - compute_item_offsets(origins + signs * cell_draws.mean(0)[cell])
        to_cells = csr_array((signs, (np.arange(len(design)), cell)), (len(design), cell_draws.shape[1]))
        expected = weights @ origins + ((weights @ to_cells) @ cell_draws.T).T
        return cls(*np.divmod(levels, design.count_levels("rater")), weights, observed, expected)


def compute_judge_statistics(fit: Posterior) -> xr.Dataset:
    """Return draws of `level`, `slope`, `correlation` and `worth` by judge and construct, and of `effect` by term.

    `panel_correlation` and `panel_worth` are those of the best linear combination of all judges.
    """
    view, coding = extend_to_all_subjects(fit), get_judge_coding(fit)
    average, raters = view.get_derived_result(AVERAGE_RATINGS), view.design.get_levels("rater")
    chosen = np.linspace(0, average.sizes["sample"] - 1, min(SAMPLE_COUNT, average.sizes["sample"])).astype(int)
    cell_draws, points = (average[name].values[chosen].astype(float) for name in ("expected", "points"))
    encoding, judges = _encode_covariates(view), raters.get_indexer(coding.judges)
    # The Bayesian bootstrap of the subjects adds the sampling error of each statistic.
    bootstrap = np.random.default_rng(fit.record.seed).standard_exponential(points.shape[:2])
    predictors, indices = compute_fitted_predictors(fit)[1], coding.list_predictor_indices()
    by_construct = []
    for construct in range(points.shape[2]):
        forms = Forms.from_view(view, construct, cell_draws)
        is_judge = np.isin(forms.rater, judges)
        covariates = forms.weights @ encoding.matrix
        results = [_assess_judge(forms, forms.rater == judge, is_judge, covariates, bootstrap) for judge in judges]
        level, slope, correlation, coefficients = (np.stack(values, axis=1) for values in zip(*results, strict=True))
        columns = np.r_[indices["panel"][0, construct], indices["deviation"][: len(judges), construct]]
        panel = _compute_multiple_correlation(points[..., construct], predictors[:, columns])
        # By the Spearman-Brown formula, n reference forms have the signal-to-noise ratio n / noise_ratio.
        noise_ratio = ((forms.observed - forms.expected)[:, ~is_judge] ** 2).mean(1) / points[..., construct].var(1)
        by_judge = {"level": level, "slope": slope, "correlation": correlation}
        by_judge["worth"] = noise_ratio[:, None] * _compute_signal_to_noise(correlation)
        by_construct.append(
            xr.Dataset(
                {
                    **{name: (("sample", "judge"), values) for name, values in by_judge.items()},
                    "effect": (("sample", "judge", "term"), coefficients @ encoding.to_effects.T),
                    "panel_correlation": ("sample", panel),
                    "panel_worth": ("sample", noise_ratio * _compute_signal_to_noise(panel)),
                }
            )
        )
    dataset = xr.concat(by_construct, "construct").transpose("sample", "judge", "construct", "term")
    return dataset.assign_coords(term=encoding.names) if encoding.names else dataset.drop_vars("effect")


def _encode_covariates(view: Posterior) -> Encoding:
    """Return the covariates of the judges' biases, with a row per rating that is 0 for a reference rater."""
    judges, is_judge = find_judges(view.model), ~find_reference_ratings(view.model, view.design)
    assert judges is not None
    if not (formula := judges.effects or getattr(view.model.truth, "effects", None)):
        return Encoding(np.zeros((is_judge.size, 0)), np.zeros((0, 0)), [])
    encoding = encode_judge_covariates(view.ratings.take(is_judge), formula, {})
    matrix = np.zeros((is_judge.size, encoding.matrix.shape[1]))
    matrix[is_judge] = encoding.matrix
    return Encoding(matrix, encoding.to_effects, encoding.names)


def _assess_judge(
    forms: Forms, is_own: np.ndarray, is_judge: np.ndarray, covariates: np.ndarray, bootstrap: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return draws of the level, slope, correlation and coefficients of the judge whose forms `is_own` marks.

    The coefficients are conditional on the reference points, so using less of the scale is no bias.
    """
    subject, observed, expected = forms.subject[is_own], forms.observed[is_own], forms.expected[:, is_own]
    if not subject.size:
        return *np.full((3, len(bootstrap)), np.nan), np.full((len(bootstrap), covariates.shape[1]), np.nan)
    weights = bootstrap[:, subject] / bootstrap[:, subject].sum(1, keepdims=True)
    slope = _regress_by_sample(observed, expected, covariates[is_own, :0], weights)[:, 0]
    observed_sd, expected_sd = (
        np.sqrt((weights * (x - (weights * x).sum(1, keepdims=True)) ** 2).sum(1)) for x in (observed, expected)
    )
    correlation = np.where(observed_sd > TOLERANCE, slope * expected_sd / np.maximum(observed_sd, TOLERANCE), 0)
    coefficients = _regress_by_sample(observed, expected, covariates[is_own], weights)[:, 1:]

    # A covariate that differs among a subject's judges, such as the family, is estimated from the judge's difference
    # from the others. That removes the errors that they share, which a whole group of subjects may have.
    is_other = is_judge & ~is_own
    values = np.column_stack([forms.observed - forms.expected.mean(0), covariates])
    others = average_by_index(values[is_other], forms.subject[is_other], bootstrap.shape[1])[subject]
    is_shared = np.isfinite(others[:, 0])
    own, others = values[is_own][is_shared], others[is_shared]
    if (differs := (np.abs(own - others)[:, 1:] > TOLERANCE).any(0)).any():
        regressors = np.hstack([own[:, 1:], others[:, 1:][:, differs]])
        contrasts = _regress_by_sample((own - others)[:, 0], expected[:, is_shared], regressors, weights[:, is_shared])
        coefficients[:, differs] = contrasts[:, 1 : 1 + differs.size][:, differs]
    return (weights * (observed - expected)).sum(1), slope, correlation, coefficients


def _regress_by_sample(
    response: np.ndarray, points: np.ndarray, covariates: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return by sample the weighted least-squares slopes of `points` and `covariates`; NaN if not identifiable."""
    matrix, slopes = np.column_stack([np.ones((response.size, 2)), covariates]), []
    for matrix[:, 1], sample_weights in zip(points, weights, strict=True):
        weighted = matrix.T * sample_weights
        products = weighted @ matrix
        inverse = np.linalg.pinv(products, rcond=1e-10, hermitian=True)
        is_identified = np.diagonal(inverse @ products) > 1 - 1e-4
        slopes.append(np.where(is_identified, inverse @ (weighted @ response), np.nan)[1:])
    return np.array(slopes)


def _compute_multiple_correlation(points: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """Return by sample the root of the adjusted R-squared of `points` on `predictors`."""
    matrix = np.column_stack([np.ones(len(predictors)), predictors])
    coefficients, _, rank, _ = np.linalg.lstsq(matrix, points.T, rcond=TOLERANCE)
    residual_variance = ((points.T - matrix @ coefficients) ** 2).sum(0) / max(len(matrix) - int(rank), 1)
    return np.sqrt(np.maximum(1 - residual_variance / points.var(1, ddof=1), 0))


def _compute_signal_to_noise(correlation: np.ndarray) -> np.ndarray:
    return correlation**2 / np.maximum(1 - correlation**2, TOLERANCE)


JUDGE_STATISTICS = DerivedResult("judge_statistics", compute_judge_statistics)
