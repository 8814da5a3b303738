"""The table of agreement statistics: which ratings are compared, and which statistics suit the scale."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data.agreement import coefficients
from ccttools.data.agreement.intraclass import apply_spearman_brown, compute_intraclass_correlations
from ccttools.data.agreement.jackknife import Jackknife, compute_interval
from ccttools.data.agreement.units import RatedUnits
from ccttools.data.decoding import convert_to_points
from ccttools.data.roles import list_further_facets
from ccttools.data.rows import Rows
from ccttools.utils.errors import DataError, ModelError, require_choice, require_probability

POOLED_ITEM = "all"
EXACT_AGREEMENT = "exact_agreement"


def summarize_agreement(rows: Rows, weights: str | None, cluster: str | None, ci_prob: float) -> pd.DataFrame:
    """`rows.codes` must have the column "category"."""
    require_probability("ci_prob", ci_prob)
    weights = _resolve_weights(rows, weights)
    if not len(rows):
        raise DataError("Agreement requires ratings, and a fit that was saved with subjects=False holds none.")
    # With one subject, as in a consensus study, the raters agree or disagree across the items.
    pools_items = len(rows.labels["subject"]) == 1 < len(rows.labels["item"])
    if pools_items and len(set(rows.categories.values())) > 1:
        raise DataError(
            "With one subject, agreement is computed across the items, which requires one scale for all of them. "
            "Read the items of each scale separately."
        )
    table = _build_rating_table(rows, "item" if pools_items else "subject", cluster)
    labels, points, records = rows.labels["item"].tolist(), rows.points, []
    for item, item_table in [(0, table)] if pools_items else table.groupby("item"):
        units = _build_units(item_table, points[item][~np.isnan(points[item])], rows.has("rater"))
        label = POOLED_ITEM if pools_items else labels[item]
        records += [{"item": label, **record} for record in _summarize_units(units, rows.kind, weights, ci_prob)]
    result = pd.DataFrame(records)
    return result if result["note"].any() else result.drop(columns="note")


def _resolve_weights(rows: Rows, weights: str | None) -> str:
    if weights is None:
        return "quadratic" if rows.kind == "ordinal" and rows.n_categories.max() > 2 else "unweighted"
    require_choice("weights", weights, coefficients.WEIGHTS)
    if rows.is_continuous or (rows.kind == "nominal" and weights != "unweighted"):
        raise ModelError(f"weights={weights!r} requires ordered categories, and these ratings are {rows.kind}.")
    return weights


def _build_rating_table(rows: Rows, sampled_role: str, cluster: str | None) -> pd.DataFrame:
    """Return `rows.codes` with each rating's `unit`, `cluster` and `value`, without a rater's repeats of a unit."""
    codes = rows.codes
    conditions = ["subject", "item", "occasion", *list_further_facets(rows.labels)]
    item, clusters = codes["item"].to_numpy(), codes[sampled_role].to_numpy()
    if cluster is not None:
        by_level, cluster_labels = pd.factorize(rows.covariate(cluster, sampled_role))
        if (by_level < 0).any() or len(cluster_labels) < 2:
            raise DataError(f"cluster={cluster!r} requires a value for every {sampled_role}, and two distinct values.")
        clusters = by_level[clusters]
    table = codes[["item", "rater", "category"]].assign(
        unit=codes.groupby(conditions).ngroup(),
        cluster=clusters,
        value=convert_to_points(rows, item, codes["category"].to_numpy()),
    )
    if rows.has("rater"):
        table = table.drop_duplicates(["unit", "rater"])
    if table["unit"].is_unique:
        shared = ", ".join(name for name in conditions if rows.has(name))
        advice = "" if rows.has("rater") else " Name the column of raters with rater=."
        raise DataError(f"Agreement requires ratings by two raters with the same {shared}, and there are none.{advice}")
    return table


def _build_units(table: pd.DataFrame, points: np.ndarray, has_raters: bool) -> RatedUnits:
    _, first_rows, unit = np.unique(table["unit"].to_numpy(), return_index=True, return_inverse=True)
    rater = pd.factorize(table["rater"].to_numpy())[0] if has_raters else None
    jackknife = Jackknife.from_clusters(table["cluster"].to_numpy()[first_rows])
    return RatedUnits(unit, rater, table["category"].to_numpy(), table["value"].to_numpy(float), points, jackknife)


def _compute_replicates(units: RatedUnits, kind: str, weights: str) -> dict[str, np.ndarray]:
    """Return the jackknife replicates of each statistic that suits a scale of this `kind`."""
    replicates, is_categorical = {}, kind in ("ordinal", "nominal")
    if is_categorical and weights == "unweighted":
        replicates["krippendorff_alpha_nominal"] = coefficients.compute_categorical_alpha(units, is_ordinal=False)
    if kind == "ordinal":
        replicates["krippendorff_alpha_ordinal"] = coefficients.compute_categorical_alpha(units, is_ordinal=True)
    if kind != "nominal":
        replicates["krippendorff_alpha_interval"] = coefficients.compute_interval_alpha(units)
    if is_categorical:
        weight = coefficients.build_weight_matrix(units.points, weights)
        suffix = "" if weights == "unweighted" else f"_{weights}"
        replicates[f"gwet_ac{2 if suffix else 1}{suffix}"] = coefficients.compute_gwet_coefficient(units, weight)
        replicates[f"fleiss_kappa{suffix}"] = coefficients.compute_fleiss_kappa(units, weight)
        if units.rater is not None and units.rater.max() == 1:
            replicates[f"cohen_kappa{suffix}"] = coefficients.compute_cohen_kappa(units, weight)
        replicates[EXACT_AGREEMENT] = coefficients.compute_observed_agreement(units, np.eye(units.points.size))
    return replicates if kind == "nominal" else replicates | compute_intraclass_correlations(units)


def _summarize_units(units: RatedUnits, kind: str, weights: str, ci_prob: float) -> Iterator[dict[str, Any]]:
    mean_size = 1 / (1 / units.sizes).mean()
    estimates = {}
    for name, replicates in _compute_replicates(units, kind, weights).items():
        # m ratings of a unit cannot correlate below -1 / (m - 1).
        minimum = 0.0 if name == EXACT_AGREEMENT else -1 / max(mean_size - 1, 1)
        estimates[name] = np.array([replicates[0], *compute_interval(replicates, minimum, ci_prob)])
    if EXACT_AGREEMENT in estimates:
        estimates[EXACT_AGREEMENT] = estimates[EXACT_AGREEMENT].clip(0)
    estimates |= {f"{name}k": apply_spearman_brown(x, mean_size) for name, x in estimates.items() if "icc" in name}
    for name, (value, lower, upper) in estimates.items():
        yield {
            "statistic": name,
            "value": value,
            "lower": lower,
            "upper": upper,
            "n_units": int(units.is_paired.sum()),
            "ratings_per_unit": mean_size,
            "note": _explain_missing_value(units, value, lower),
        }


def _explain_missing_value(units: RatedUnits, value: float, lower: float) -> str:
    if not units.is_paired.any():
        return "undefined: no unit has a second rater"
    if np.isnan(value):
        is_constant = not np.ptp(units.value[units.is_paired[units.unit]])
        return "undefined: the ratings do not vary" if is_constant else "undefined: the design cannot estimate this"
    return "no interval: too few units differ in their agreement" if np.isnan(lower) else ""
