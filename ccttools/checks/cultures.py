"""The scree check of the assumption that raters share one consensus."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from ccttools.checks import figures
from ccttools.checks.grouping import Groups, divide_or_zero
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.components.cultures.mixture import CulturalTruth
from ccttools.components.raters.raters import ItemBias
from ccttools.graph.capability import Capability
from ccttools.utils.formatting import format_quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_RATERS, MIN_RATERS, MIN_SHARED_RATINGS, EIGENVALUE_COUNT = 60, 4, 10, 8
MINRES_STEPS = 40
TOLERANCE = 0.025  # of the tested eigenvalue, per rater


def compute_reduced_correlation(correlation: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return `correlation` with its diagonal, and entries where `is_known` is false, imputed by one minres factor."""
    weights = is_known & ~np.eye(len(is_known), dtype=bool)
    off_diagonal, weights = correlation * weights, weights.astype(float)
    loading = np.linalg.eigh(off_diagonal)[1][:, -1] * np.sqrt(len(off_diagonal)) / 2
    for _ in range(MINRES_STEPS):
        # Damped by 1/2, because the undamped iteration oscillates.
        loading = np.clip((loading + divide_or_zero(off_diagonal @ loading, weights @ loading**2)) / 2, -1, 1)
    return off_diagonal + (1 - weights) * np.outer(loading, loading)


class Cultures(PredictiveCheck):
    """Compare eigenvalue k + 1 of the raters' correlations with its replicates, for a model with k cultures."""

    name = "cultures"
    skipped_for = ()

    def prepare_statistic(self) -> None:
        self.require_multiple_levels("rater")
        design = self.design
        self.answers = Groups.from_design(design, "rater", design.scoring_unit, "item")
        rater = design.compute_index("rater")[self.answers.first]
        cell = Groups.from_design(design, design.scoring_unit, "item").index[self.answers.first]
        overlap = np.bincount(rater, np.bincount(cell)[cell] - 1)
        selected_raters = np.sort(np.argsort(-overlap, kind="stable")[:MAX_RATERS])
        # Entry (rater, cell) is the 1-based index of that rater's answer.
        numbers = sparse.csr_array((np.arange(1, rater.size + 1), (rater, cell)))[selected_raters]
        present = (numbers > 0).astype(float)
        shared = (present @ present.T).toarray()
        linked = np.flatnonzero((shared >= MIN_SHARED_RATINGS).sum(1) >= MIN_RATERS)
        self.require_condition(
            linked.size >= MIN_RATERS,
            f"It needs {MIN_RATERS} raters who each share {MIN_SHARED_RATINGS} ratings with three others.",
        )
        self.cultures = getattr(self.fit.model.truth, "cultures", 1)
        self.require_condition(
            self.cultures < min(linked.size, EIGENVALUE_COUNT), "There are too many cultures for it to see one more."
        )
        self.raters, self.numbers = selected_raters[linked], numbers[linked]
        self.shared = shared[np.ix_(linked, linked)]
        self.by_rater = Groups.from_keys(np.repeat(np.arange(linked.size), np.diff(self.numbers.indptr)))

    def compute_rater_correlations(self, category: np.ndarray) -> np.ndarray:
        width, numbers = self.design.scales[-1], self.numbers
        # Unordered classes are correlated through an indicator of each.
        features = [category == k for k in range(width)] if Capability.CLASSES in self.fit.model.traits else [category]
        columns = [self.by_rater.subtract_means(self.answers.mean(feature)[numbers.data - 1]) for feature in features]
        sd = np.sqrt(self.by_rater.mean(np.square(columns).sum(0)))[self.by_rater.index]
        tables = (
            sparse.csr_array((divide_or_zero(x, sd), numbers.indices, numbers.indptr), numbers.shape) for x in columns
        )
        correlation = divide_or_zero(np.sum([(table @ table.T).toarray() for table in tables], axis=0), self.shared)
        return compute_reduced_correlation(np.clip(correlation, -1, 1), self.shared >= MIN_SHARED_RATINGS)

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        return np.linalg.eigvalsh(self.compute_rater_correlations(dataset.category))[::-1][:EIGENVALUE_COUNT]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        k = self.cultures
        finding = comparison[k : k + 1].evaluate_statistics(
            {"eigenvalue": [k + 1]}, TOLERANCE * self.raters.size, one_sided=True
        )
        table = comparison.build_table({"eigenvalue": np.arange(1, comparison.expected.size + 1)})
        eigenvalue_name = "second eigenvalue" if k == 1 else f"eigenvalue {k + 1} is"
        statistics_text = f"({eigenvalue_name} {comparison.observed[0, k]:.2f}, expected {comparison.expected[k]:.2f})"
        message = (
            f"The raters seem to {'share one consensus' if k == 1 else f'form no more than {k} cultures'} "
            f"{statistics_text}."
        )
        if finding.status != "pass" and k > 1:
            message = f"The raters seem to form more than {k} cultures {statistics_text}. Try cct.choose_cultures()."
        elif finding.status != "pass":
            first, second = self.cluster_raters()
            message = (
                f"The raters seem to form more than one culture {statistics_text}: {format_quoted(first, 8)} on one "
                f"side, and {format_quoted(second, 8)} on the other. One consensus blurs them: fit each group on its "
                "own, with ratings.take()."
            )
            if isinstance(self.fit.model.truth, CulturalTruth):
                message += " Or give cct.gcm(), cct.ltrm() or cct.crm() cultures=2."
            if self.format_missing_components(ItemBias()):
                message += " If they only read some items differently, ItemBias() mends it."
        if self.raters.size < self.design.count_levels("rater"):
            message += f" This rests on the {self.raters.size} raters who share the most ratings."
        return replace(
            finding.to_check_result(self.name, message, ""), table=table, draw=partial(_draw_scree_plot, table=table)
        )

    def cluster_raters(self) -> tuple[pd.Index, pd.Index]:
        from sklearn.cluster import KMeans

        assert self.design.category is not None
        values, vectors = np.linalg.eigh(self.compute_rater_correlations(self.design.category))
        # On the first two factors, a rater's direction is their culture, and the length their competence.
        loadings = vectors[:, -2:] * np.sqrt(np.abs(values[-2:]))
        length = np.linalg.norm(loadings, axis=1)
        cluster = KMeans(2, n_init=10, random_state=0).fit_predict(
            divide_or_zero(loadings, length[:, None]), sample_weight=length
        )
        labels = self.design.get_levels("rater")[self.raters]
        return labels[cluster == cluster[0]], labels[cluster != cluster[0]]


def _draw_scree_plot(axes: "Axes", table: pd.DataFrame) -> None:
    rank = table["eigenvalue"]
    axes.fill_between(rank, table["lower"], table["upper"], color=figures.BAND_COLOUR, label="95% of replicates")
    axes.plot(rank, table["observed"], "o-", color=figures.COLOURS["pass"], label="observed")
    axes.set(xticks=rank, xlabel="factor of the correlations between raters", ylabel="eigenvalue")
    figures.add_legend(axes)
