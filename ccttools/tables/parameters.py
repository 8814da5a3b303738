"""Tables of parameters. They are selected by their dims, so that user-defined components appear too."""

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.components.factors.structure import Structure
from ccttools.components.outcomes.outcome import list_outcomes
from ccttools.components.thresholds import has_threshold_location
from ccttools.design.design import GROUPING
from ccttools.graph.capability import Capability
from ccttools.graph.graph import DECLARED_EFFECTS
from ccttools.posterior.draws import get_full_group, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.tables.judges import summarize_judge_biases
from ccttools.tables.points import RATER_POINTS
from ccttools.tables.summaries import build_level_grid, summarize_draws

SUMMARY_COLUMNS = ["mean", "sd", "lower", "upper"]


def summarize_raters(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Summarize the variables by rater. One with further dims is named like `item_bias[k1]`."""
    tables = []
    for name, variable in _get_public_variables(fit).items():
        if "rater" in variable.dims and not {"subject", "visit"} & set(variable.dims):
            table = _summarize_entries(variable, ci_prob)
            other_dims = [dim for dim in variable.dims[2:] if dim != "rater"]
            tables.append(table.assign(parameter=_format_indexed_names(name, table, other_dims)))
    table = _build_level_table(fit, "rater", tables, ["parameter"])
    for name, draws in {"rater_shift": "points", "construct_shift": "construct_points"}.items():
        if (is_shift := table["parameter"].str.split("[").str[0] == name).any():
            in_points = summarize_draws(fit.get_derived_result(RATER_POINTS)[draws].values, ci_prob)
            for column, source in {"points": "mean", "points_lower": "lower", "points_upper": "upper"}.items():
                table.loc[is_shift, column] = in_points[source]
    return table


def summarize_items(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    tables = []
    variables = _get_public_variables(fit)
    if Capability.UNPOOLED_ITEM_THRESHOLDS in fit.model.traits and has_threshold_location(fit.model.traits):
        variables["intercept"] = -variables["threshold"]  # of P(rating > c) = F(intercept + loading . score)
    for name, variable in variables.items():
        if name == "threshold" and variable.dims[2:] == ("cut",):
            variable = variable.expand_dims(item=np.asarray(fit.design.get_levels("item").tolist()), axis=2)
        if name == "truth" and "true_class" in variable.dims:  # that is the consensus
            continue
        if "item" in variable.dims and not {"subject", "visit", "rater", "other_item"} & set(variable.dims):
            table = _summarize_entries(variable, ci_prob).assign(parameter=name)
            if groups := [dim for dim in table if dim.startswith(GROUPING)]:
                table = table.drop(columns=groups).assign(parameter=_format_indexed_names(name, table, groups))
            if name == "loading" and not fit.model.truth.exploratory:
                table = table[
                    Structure.from_factors(None, fit.design).build_q_matrix(fit.design.count_levels("item")).ravel()
                ]
            tables.append(table.dropna(subset="mean"))
    other_columns = dict.fromkeys(
        c for table in tables for c in table if c not in ("item", "parameter", *SUMMARY_COLUMNS)
    )
    table = _build_level_table(fit, "item", tables, ["parameter", *other_columns])
    return table.astype({"cut": "Int64"}) if "cut" in table else table


def summarize_effects(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    tables, declared = [], fit.design.choices.get(DECLARED_EFFECTS, {})
    for name, variable in _get_public_variables(fit).items():
        target = name.removesuffix("_effect")
        if name in declared:
            target, variable = declared[name], variable.rename({variable.dims[-1]: f"{declared[name]}_term"})
        if f"{target}_term" in variable.dims:
            table = _summarize_entries(variable.transpose("chain", "draw", ..., f"{target}_term"), ci_prob)
            positive = stack_chains(variable.transpose("chain", "draw", ..., f"{target}_term")) > 0
            label = table["construct"] + target.removeprefix("score") if "construct" in table else target
            tables.append(table.assign(on=label, term=table[f"{target}_term"], prob_positive=positive.mean(0).ravel()))
    tables += summarize_judge_biases(fit, ci_prob)
    return _concatenate_tables(tables, ["on", "term", *SUMMARY_COLUMNS, "prob_positive"])


def summarize_population(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Summarize the SDs, means and correlations that have no subject, item or rater dim."""
    tables, allowed = [], {"construct", "other_construct", "culture", "true_class", "answer"}
    allowed |= {f"{outcome.column}_cut" for outcome in list_outcomes(fit.model)}
    for name, variable in _get_public_variables(fit).items():
        if set(dims := list(variable.dims[2:])) <= allowed:
            table = _summarize_entries(variable, ci_prob)
            if "other_construct" in dims:
                table = table[np.triu(np.ones(variable.shape[2:], dtype=bool), 1).ravel()]
            tables.append(table.assign(parameter=_format_indexed_names(name, table, dims)))
    return _concatenate_tables(tables, ["parameter", *SUMMARY_COLUMNS])


def _get_public_variables(fit: Posterior) -> dict[str, xr.DataArray]:
    return {name: v for name, v in get_full_group(fit.idata).data_vars.items() if name not in fit.record.internal}


def _summarize_entries(variable: xr.DataArray, ci_prob: float) -> pd.DataFrame:
    levels = {dim: variable[dim].values.tolist() for dim in variable.dims[2:]}
    ids = build_level_grid(levels) if levels else pd.DataFrame(index=[0])
    return ids.assign(**summarize_draws(stack_chains(variable), ci_prob))


def _format_indexed_names(name: str, table: pd.DataFrame, dims: list) -> pd.Series | str:
    return name + "[" + table[dims].astype(str).agg(", ".join, axis=1) + "]" if dims else name


def _concatenate_tables(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)


def _build_level_table(fit: Posterior, unit: str, tables: list[pd.DataFrame], ids: list[str]) -> pd.DataFrame:
    table = _concatenate_tables(tables, [unit, *ids, *SUMMARY_COLUMNS])
    position = fit.design.get_levels(unit).get_indexer(table[unit])
    table["n_ratings"] = fit.design.count_ratings([unit]).astype(int)[position]
    return table.iloc[np.argsort(position, kind="stable")].reset_index(drop=True)
