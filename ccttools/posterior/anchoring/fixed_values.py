"""Anchors from a table of fixed values, in the layout of `Fit.items` and `Fit.raters`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pymc as pm

from ccttools.components.common.anchors import ANCHORED_AVERAGES, Anchors, unconstrain_values
from ccttools.components.factors.structure import Structure
from ccttools.data import Ratings
from ccttools.data.labels import match_labels
from ccttools.graph.capability import Capability
from ccttools.graph.entry_keys import KEY_SEPARATOR, join_labels, list_entry_keys
from ccttools.graph.graph import Graph
from ccttools.graph.specification import ModelSpecification
from ccttools.posterior.anchoring.variables import (
    build_unanchored_graph,
    complete_anchors,
    list_links,
    list_variable_keys,
    require_anchorable,
)
from ccttools.utils.errors import ModelError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

TOLERANCE = 0.02  # for constraints on values that were rounded for print


def build_anchors_from_table(model: ModelSpecification, ratings: Ratings, table: pd.DataFrame) -> Anchors:
    truth = require_anchorable(model, "the model")
    value_column = next((name for name in ("value", "mean") if name in table), None)
    if value_column is None or "parameter" not in table or table["parameter"].isna().any():
        raise ModelError("A table in anchors= needs a 'parameter' in each row, and a column 'value' or 'mean'.")
    graph = build_unanchored_graph(model, ratings, Anchors())
    links, entries, means = list_links(graph), {}, []
    for parameter, rows in table.groupby("parameter", sort=False):
        values = _read_values(graph, str(parameter), rows, value_column)
        for name, by_key in _convert_to_variables(graph, str(parameter), values):
            by_key = by_key[by_key.index.isin(list_variable_keys(graph, name))]
            mean = by_key.to_numpy() if links[name] == "ordered" else unconstrain_values(links[name], by_key.to_numpy())
            if not np.isfinite(mean).all():
                raise ModelError(f"anchors= has a value of {parameter!r} outside its range, or out of order.")
            if len(by_key):
                entries[name] = by_key.index.tolist()
                means += mean.tolist()
    if not entries:
        raise ModelError("No row of the table in anchors= names an item or rater of these ratings.")
    zero_sum = [name for name in entries if isinstance(graph.variables[name].value.owner.op, pm.ZeroSumNormal.rv_type)]
    anchors = Anchors(mean=tuple(means), choices={ANCHORED_AVERAGES: dict.fromkeys(zero_sum, 0.0)})
    return complete_anchors(anchors, graph, truth, entries)


def _read_values(graph: Graph, parameter: str, rows: pd.DataFrame, value_column: str) -> pd.Series:
    """Return the values of `parameter` by key."""
    links = list_links(graph)
    supported = [
        name
        for name, variable in graph.variables.items()
        if not variable.internal and (name in ("loading", "threshold") or {name, f"log_{name}"} & links.keys())
    ]
    if parameter not in supported:
        raise ModelError(
            f"anchors= cannot fix {parameter!r}.{suggest_nearest_name(parameter, supported)} Keep the rows of "
            f"{format_quoted(supported, 20)}."
        )
    dims = graph.variables[parameter].dims
    columns = [column for dim in dims for column in graph.design.build_label_table(dim)]
    if "construct" in columns and "construct" not in rows and graph.design.count_levels("construct") == 1:
        rows = rows.assign(construct=graph.design.get_levels("construct")[0])
    if missing := [column for column in columns if column not in rows or rows[column].isna().any()]:
        raise ModelError(f"Each row of {parameter!r} in anchors= needs a label in the column {missing[0]!r}.")
    values = pd.to_numeric(rows[value_column], errors="coerce").to_numpy(dtype=float)
    if not np.isfinite(values).all():
        raise ModelError(f"Each row of {parameter!r} in anchors= needs a finite number in {value_column!r}.")
    for dim in dims:  # in a CSV file, the label 1 is written as 1.0 if its column has gaps
        for column, known in graph.design.build_label_table(dim).items():
            cells = rows[column].tolist()
            matches = match_labels(cells, known.unique().tolist())
            rows = rows.assign(**{str(column): [c if m is None else m for c, m in zip(cells, matches, strict=True)]})
    keys = join_labels(rows[columns]) if columns else [""] * len(rows)
    distinct = pd.DataFrame({"key": keys, "value": values}).drop_duplicates()
    if (duplicates := distinct["key"][distinct["key"].duplicated()]).size:
        label = duplicates.iloc[0].replace(KEY_SEPARATOR, ", ")
        raise ModelError(f"anchors= has two values for {parameter}[{label}].")
    return pd.Series(distinct["value"].to_numpy(), pd.Index(distinct["key"], dtype=object))


def _convert_to_variables(graph: Graph, parameter: str, values: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Yield the free variables that determine `parameter`, and their values by key."""
    links = list_links(graph)
    if parameter == "threshold":
        yield from _convert_thresholds(graph, values)
    elif parameter == "loading":
        _validate_loadings(graph, values)
        if "free_loading" in links:
            yield "free_loading", values
    elif parameter in links:
        yield parameter, values
    else:
        yield f"log_{parameter}", pd.Series(unconstrain_values("log", values.to_numpy()), values.index)


def _validate_loadings(graph: Graph, values: pd.Series) -> None:
    """Reject a value for a loading that the model sets itself: a marker's, or 0 on another construct."""
    design = graph.design
    keys = list_variable_keys(graph, "loading")
    measures = Structure.from_factors(None, design).build_q_matrix(design.count_levels("item")).ravel()
    fixed = pd.Series(graph.model["fixed_loading"].get_value(), keys)
    if "free_loading" in list_links(graph):
        fixed = fixed[(fixed != 0) | ~measures]
    else:
        fixed[measures & (fixed == 0)] = graph.priors["loading"]
    if (conflicts := fixed[(values.reindex(fixed.index) - fixed).abs() > TOLERANCE]).size:
        label = conflicts.index[0].replace(KEY_SEPARATOR, ", ")
        raise ModelError(f"The model fixes loading[{label}] at {conflicts.iloc[0]:g}, and anchors= has another value.")


def _convert_thresholds(graph: Graph, values: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    design, links, dims = graph.design, list_links(graph), graph.variables["threshold"].dims
    if Capability.FREE_THRESHOLDS not in graph.traits or dims[0] == "rater":
        raise ModelError("anchors= fixes estimated thresholds that are shared or by item. Drop the 'threshold' rows.")
    items, cut_count = list_entry_keys(design, ["item"], {}), design.count_levels("cut")
    table = values.reindex(list_variable_keys(graph, "threshold")).to_numpy().reshape(-1, cut_count)
    table = np.broadcast_to(table, (len(items), cut_count))
    is_given = ~np.isnan(table).all(1)
    if (
        is_incomplete := is_given
        & (np.isfinite(table) != (np.arange(cut_count) < design.n_categories[:, None] - 1)).any(1)
    ).any():
        raise ModelError(f"anchors= needs one threshold for each cut of item {items[is_incomplete][0]!r}.")
    if not is_given.any():
        return
    if Capability.UNORDERED_THRESHOLDS not in graph.traits and (np.diff(table) <= 0).any():
        raise ModelError("The thresholds in anchors= must rise from each cut to the next.")

    def label_rows(name: str, by_item: np.ndarray) -> tuple[str, pd.Series]:
        """Keep the given rows. A variable that items share takes their mean, and they must agree."""
        row_dims = graph.variables[name].dims[:1]
        rows_by_dim = {"item": np.arange(len(items)), "scale": design.item_scale}
        row = rows_by_dim[row_dims[0]] if row_dims else np.zeros(len(items), dtype=np.int64)
        groups = pd.DataFrame(by_item.reshape(len(items), -1))[is_given].groupby(row[is_given])
        if ((groups.max() - groups.min()) > TOLERANCE).any(axis=None):
            raise ModelError("The model's items share their thresholds, but those in anchors= differ by item.")
        rows = groups.mean().reindex(range(design.count_levels(*row_dims)))
        return name, pd.Series(rows.to_numpy().ravel(), list_variable_keys(graph, name)).dropna()

    for name in links.keys() & {"threshold", "padded_threshold"}:
        yield label_rows(name, unconstrain_values(links[name], table))
        return
    level = np.nansum(table, axis=1) / (design.n_categories - 1)
    if "threshold_location" in links:
        yield label_rows("threshold_location", level)
    elif (np.abs(level) > TOLERANCE).any():
        raise ModelError(
            f"In this model an item's thresholds sum to zero, but those of {items[np.abs(level).argmax()]!r} in "
            "anchors= do not. Subtract their mean from them and from the item's 'item_intercept'."
        )
    gaps = np.diff(table)
    if name := next((k for k in ("log_item_gap", "signed_item_gap", "threshold_gap", "step_gap") if k in links), ""):
        yield label_rows(name, np.log(gaps) if name == "log_item_gap" else gaps)
        if name == "threshold_gap" and "threshold_gap_unit" in links:
            yield label_rows("threshold_gap_unit", np.ones(len(items)))
