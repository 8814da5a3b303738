"""Posterior predictive checks of the factor structure: residual correlations and item assignment."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ccttools.checks import figures
from ccttools.checks.error_inflation import FAIL_INFLATION, estimate_error_inflation
from ccttools.checks.grouping import ALL_ITEMS, Groups, divide_or_zero
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import FAIL_P, Finding, ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult, select_worst_status
from ccttools.components.factors.structure import Structure, compute_item_keys
from ccttools.design.design import Design
from ccttools.utils.formatting import format_list, format_quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ITEMS, MIN_SUBJECTS, MIN_BLOCK_SIZE = 150, 10, 4
PAIR_TOLERANCE, CLUSTER_TOLERANCE = 0.2, 0.05  # correlations; the second is for models without scores
MIN_LOADING_Z = 3  # posterior SDs from 0


def compute_fisher_z(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -0.999, 0.999))


def get_factor_structure(design: Design) -> Structure | None:
    return Structure.from_factors(None, design) if "structure" in design.choices else None


class ItemCorrelations(PredictiveCheck):
    """Correlations over subjects between the items' mean residuals, for item pairs and item clusters."""

    name = "item_correlations"

    def prepare_statistic(self) -> None:
        self.require_multiple_levels("subject", "item")
        self.cells = Groups.from_design(self.design, self.design.scoring_unit, "item")
        subject, item = (
            self.design.compute_index(role)[self.cells.first] for role in (self.design.scoring_unit, "item")
        )
        self.by_item = Groups.from_keys(item)
        self.items = np.sort(np.argsort(-np.bincount(item), kind="stable")[:MAX_ITEMS])
        self.used = np.flatnonzero(np.isin(item, self.items))
        self.cell_indices = subject[self.used], np.searchsorted(self.items, item[self.used])
        self.shared = self._compute_cross_products(np.ones(item.size))
        self.pairs = np.nonzero(np.triu(self.shared >= MIN_SUBJECTS, 1))
        self.require_condition(self.pairs[0].size, f"No two items share {MIN_SUBJECTS} subjects.")

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        residual = self.by_item.subtract_means(self.cells.mean(dataset.pearson))
        covariance = divide_or_zero(self._compute_cross_products(residual), self.shared)
        sd = np.sqrt(covariance.diagonal())
        return divide_or_zero(covariance, np.outer(sd, sd))[self.pairs]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        labels, blocks = self.design.get_levels("item")[self.items], self._build_blocks()
        ids = {"item": labels[self.pairs[0]], "other_item": labels[self.pairs[1]]}
        pairs = comparison.evaluate_statistics(ids, PAIR_TOLERANCE, normalize=compute_fisher_z)
        excess = self._build_symmetric_matrix(comparison.excess)
        inflation = self._estimate_inflations(comparison)
        if inflation:
            pairs = replace(pairs, table=pairs.table.assign(status=self._grade_pairs(pairs.table, inflation)))
        status, message = pairs.status, "The model explains how the items go together."
        if status != "pass":
            first, *others = pairs.flagged_rows.itertuples()
            message = (
                f"Items {format_quoted([first.item])} and {format_quoted([first.other_item])} go together "
                f"{'more' if first.z > 0 else 'less'} than the model explains (their residuals correlate "
                f"{first.observed:z.2f}, expected {first.expected:z.2f})"
                f"{f'; more pairs that are off: {len(others)}' * bool(others)}. If two items ask the same, drop one; "
                "otherwise give them a further construct in Factors()."
            )
        if blocks:
            clusters = self._evaluate_clusters(comparison, blocks, inflation)
            if clusters.status != "pass" and clusters.status == select_worst_status([status, clusters.status]):
                flagged_constructs = clusters.flagged_rows["construct"].tolist()
                name = next((name for name in flagged_constructs if name != ALL_ITEMS), ALL_ITEMS)
                cluster_message = self._describe_cluster(
                    name, labels[blocks[name]], _find_strongest_cluster(excess, blocks[name])[1]
                )
                is_pair_significant = status != "pass" and pairs.flagged_rows["p_adjusted"].iloc[0] < FAIL_P
                status, message = clusters.status, cluster_message + f" {message}" * bool(is_pair_significant)
        if inflation and status != "pass":
            message += f" That adds at least {max(*inflation.values(), 0):.0%} to the error variance of scores."
        if self.items.size < self.design.count_levels("item"):
            message += f" This rests on the {self.items.size} items with the most subjects."
        draw = partial(_draw_heat_map, excess=excess, labels=labels, order=self._order_items(blocks, excess))
        return replace(pairs.to_check_result(self.name, message, ""), status=status, draw=draw)

    def _estimate_inflations(self, comparison: ReplicateComparison) -> dict[str, float]:
        """Return the error inflation per item block; empty without scores or with under MIN_BLOCK_SIZE items."""
        if get_factor_structure(self.design) is None:
            return {}
        keys = compute_item_keys(self.design)[self.items]
        excess, expected = (
            self._build_symmetric_matrix(x) * np.outer(keys, keys) for x in (comparison.excess, comparison.expected)
        )
        return {
            name: estimate_error_inflation(
                excess[np.ix_(block, block)], expected[np.ix_(block, block)].sum() / (block.size * (block.size - 1))
            )
            for name, block in self._build_blocks().items()
        }

    def _grade_pairs(self, table: pd.DataFrame, inflation: dict[str, float]) -> np.ndarray:
        """Return each pair's status.

        "fail" requires a block whose `inflation` reaches FAIL_INFLATION, and "warn" a deviation of PAIR_TOLERANCE.
        """
        labels, blocks, size = self.design.get_levels("item")[self.items], self._build_blocks(), np.zeros(len(table))
        for name, value in inflation.items():
            is_within = table[["item", "other_item"]].isin(labels[blocks[name]].tolist()).all(axis=1)
            size = np.maximum(size, value * is_within)
        is_large = (table["observed"] - table["expected"]).abs() >= PAIR_TOLERANCE
        conditions = [(table["status"] == "fail") & (size >= FAIL_INFLATION), (table["status"] != "pass") & is_large]
        return np.select(conditions, ["fail", "warn"], "pass")

    def _evaluate_clusters(
        self, comparison: ReplicateComparison, blocks: dict[str, np.ndarray], inflation: dict[str, float]
    ) -> Finding:
        def compute_strengths(excesses: np.ndarray) -> np.ndarray:
            matrices = map(self._build_symmetric_matrix, excesses)
            return np.array([[_find_strongest_cluster(m, block)[0] for block in blocks.values()] for m in matrices])

        strengths = ReplicateComparison(
            *map(compute_strengths, (comparison.excess[None], comparison.replicated - comparison.expected))
        )
        tolerance, size = (FAIL_INFLATION, list(inflation.values())) if inflation else (CLUSTER_TOLERANCE, None)
        return strengths.evaluate_statistics(
            {"construct": list(blocks)}, tolerance, one_sided=True, normalize=np.cbrt, size=size
        )

    def _describe_cluster(self, name: str, labels: pd.Index, weights: np.ndarray) -> str:
        weights = weights * np.sign(weights[np.abs(weights).argmax()])
        is_salient = np.abs(weights) > np.abs(weights).max() / 5
        order = np.argsort(-np.abs(weights))
        first, second = (labels[order][(is_salient & has_sign)[order]] for has_sign in (weights > 0, weights < 0))
        scope = "The items" if name == ALL_ITEMS else f"The items of {name!r}"
        return (
            f"{scope} seem to measure a further construct: {format_quoted(first, 10)} go together more than the model "
            f"explains{f', and part from {format_quoted(second, 10)}' * bool(len(second))}. Give them a construct of "
            "their own in Factors(), or in factors=."
        )

    def _build_blocks(self) -> dict[str, np.ndarray]:
        """Return the item indices of each block that is searched for a cluster."""
        structure, blocks = get_factor_structure(self.design), {ALL_ITEMS: np.arange(self.items.size)}
        if structure and len(structure.names) > 1:
            for name, members in zip(structure.names, structure.items, strict=True):
                blocks[name] = np.flatnonzero(np.isin(self.items, members))
        return {name: block for name, block in blocks.items() if block.size >= MIN_BLOCK_SIZE}

    def _order_items(self, blocks: dict[str, np.ndarray], excess: np.ndarray) -> np.ndarray:
        """Order the items by construct, then by cluster weight, so that a cluster is contiguous in the heat map."""
        sorted_blocks = sorted(blocks.items(), key=lambda entry: entry[0] == ALL_ITEMS)
        ordered = [block[np.argsort(_find_strongest_cluster(excess, block)[1])] for _, block in sorted_blocks]
        return pd.unique(np.concatenate([*ordered, np.arange(self.items.size)]))

    def _compute_cross_products(self, by_cell: np.ndarray) -> np.ndarray:
        table = np.zeros((self.design.count_levels(self.design.scoring_unit), self.items.size))
        table[self.cell_indices] = by_cell[self.used]
        return table.T @ table

    def _build_symmetric_matrix(self, by_pair: np.ndarray) -> np.ndarray:
        matrix = np.zeros(self.shared.shape)
        matrix[self.pairs] = by_pair
        return matrix + matrix.T


def _find_strongest_cluster(matrix: np.ndarray, block: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean correlation within the strongest cluster of `block`, and each item's weight in it."""
    values, vectors = np.linalg.eigh(matrix[np.ix_(block, block)])
    return values[-1] / (block.size - 1), vectors[:, -1]


def _draw_heat_map(axes: "Axes", excess: np.ndarray, labels: pd.Index, order: np.ndarray) -> None:
    figures.set_height(axes, 5.8)
    limit = max(0.5, np.abs(excess).max())
    image = axes.imshow(excess[np.ix_(order, order)], cmap="RdBu_r", vmin=-limit, vmax=limit)
    ticks = np.arange(0, order.size, 1 + order.size // 36)
    names = figures.shorten_tick_labels(labels[order[ticks]])
    axes.set_xticks(ticks, names, rotation=90, fontsize="small")
    axes.set_yticks(ticks, names, fontsize="small")
    axes.figure.colorbar(image, label="correlation of residuals, less what is expected", shrink=0.8)


class ItemPlacement(PredictiveCheck):
    """The partial correlation of an item's residuals with each other construct, conditional on its own ones."""

    name = "item_placement"

    def prepare_statistic(self) -> None:
        structure = get_factor_structure(self.design)
        self.require_condition(structure and len(structure.names) > 1, "The model does not have several constructs.")
        assert structure is not None
        self.names, self.q = (
            np.array(structure.names, dtype=object),
            structure.build_q_matrix(self.design.count_levels("item")),
        )
        self.cells = Groups.from_design(self.design, self.design.scoring_unit, "item")
        self.subject, item = (
            self.design.compute_index(role)[self.cells.first] for role in (self.design.scoring_unit, "item")
        )
        self.by_item = Groups.from_keys(item)
        self.items = item[self.by_item.first]
        self.tested = np.nonzero(~self.q[self.items] & (self.by_item.sizes >= MIN_SUBJECTS)[:, None])
        self.require_condition(self.tested[0].size, f"No item has {MIN_SUBJECTS} subjects.")
        self.patterns, pattern = np.unique(self.q, axis=0, return_inverse=True)
        self.rows = pattern[item] * self.design.count_levels(self.design.scoring_unit) + self.subject
        self.scores = self.samples[self.design.qualify_name("score")]

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        score = self.scores[dataset.distribution.sample]
        score = score - score.mean(0)
        residual_scores = np.concatenate(
            [
                score - score[:, is_loaded] @ np.linalg.lstsq(score[:, is_loaded], score)[0]
                for is_loaded in self.patterns
            ]
        )
        by_item = self.by_item
        residual = by_item.subtract_means(self.cells.mean(dataset.pearson))
        squares, columns = by_item.sum(residual**2), []
        for construct in residual_scores.T:
            other = construct[self.rows]
            score_squares = by_item.sum(other**2) - by_item.sum(other) ** 2 / by_item.sizes
            columns.append(divide_or_zero(by_item.sum(residual * other), np.sqrt(np.abs(squares * score_squares))))
        return np.column_stack(columns)[self.tested]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        labels = self.design.get_levels("item")
        ids = {"item": labels[self.items[self.tested[0]]], "construct": self.names[self.tested[1]]}
        # Items with weak loadings are more likely to be misassigned, so they form a separate family of tests
        # with a smaller multiplicity correction.
        loading = self.samples["loading"]
        has_weak_loading = (np.abs(loading.mean(0)) <= MIN_LOADING_Z * loading.std(0)).all(1)[
            self.items[self.tested[0]]
        ]
        finding = Finding.from_findings(
            [
                comparison[family].evaluate_statistics(
                    {k: v[family] for k, v in ids.items()}, 0.2, normalize=compute_fisher_z, assume_normal=True
                )
                for family in (has_weak_loading, ~has_weak_loading)
                if family.any()
            ]
        )
        message = "No item follows a construct that it is not listed under."
        if finding.status != "pass":
            flagged_rows = finding.flagged_rows.drop_duplicates("item")
            first = flagged_rows.iloc[0]
            listed = self.names[self.q[labels.get_loc(first["item"])]]
            others = [f"{format_quoted([row.item])} with {row.construct!r}" for row in flagged_rows[1:].itertuples()]
            message = (
                f"Item {format_quoted([first['item']])} is listed under {format_quoted(listed)}, but follows "
                f"{first['construct']!r} (its residuals correlate {first['observed']:z.2f} with those scores). "
                f"{f'So do {format_list(others)}. ' * bool(others)}"
                "Move it, or list it under both, in Factors() or in factors=."
            )
        return finding.to_check_result(self.name, message, "correlation of residuals with another construct")
