"""Parses formulas over columns and encodes them as design matrices. A formula is never evaluated as code."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, helmert

from ccttools.data.table import normalize_column_name
from ccttools.design.design import Design, format_group_labels
from ccttools.utils.errors import DataError, ModelError

MAX_COLUMNS = 500
CODING_PREFIX = "coding of "  # of keys of `Design.choices`
AT_AVERAGE = "at average"  # a key of `Series.attrs`: the values are placeholders, and are encoded as no effect

_NAME = r"`[^`]+`|[^\s`+*:()~|^/-](?:[^`+*:()~|^/]*[^\s`+*:()~|^/])?"
_FACTOR = re.compile(rf"\s*(?:C\(\s*(?P<coded>{_NAME})\s*\)|(?P<plain>{_NAME}))\s*(?P<next>[+*:]|$)")


@dataclass(frozen=True)
class Factor:
    column: str
    coded: bool  # categorical, even if the values are numeric


def parse_formula(formula: str) -> list[tuple[Factor, ...]]:
    """Return the terms of `formula`. An interaction, by `*` or `:`, includes its lower-order terms."""
    if not isinstance(formula, str):
        raise ModelError(f"Effects are a formula such as 'offence + years', not {formula!r}.")
    products: list[list[Factor]] = [[]]
    position, operator = 0, "+"
    while operator:
        match = _FACTOR.match(formula, position)
        if match is None:
            raise ModelError(
                f"Cannot read the formula {formula!r} from {formula[position:]!r} on. A formula names columns, "
                "joined by +, * or :, with C(x) for coded groups and backticks around unusual names."
            )
        products[-1].append(Factor((match["coded"] or match["plain"]).strip("`"), bool(match["coded"])))
        position, operator = match.end(), match["next"]
        if operator == "+":
            products.append([])
    terms: dict[frozenset[Factor], tuple[Factor, ...]] = {}
    for factors in map(dict.fromkeys, products):
        if 2 ** len(factors) > MAX_COLUMNS:
            raise ModelError(f"The formula {formula!r} has more than {MAX_COLUMNS} terms.")
        for order in range(1, len(factors) + 1):
            for term in combinations(factors, order):
                terms.setdefault(frozenset(term), term)
    return sorted(terms.values(), key=len)


def format_formula(terms: list[tuple[Factor, ...]]) -> str:
    """Return a formula with the `terms` of `parse_formula`."""
    return " + ".join(":".join(f"C(`{f.column}`)" if f.coded else f"`{f.column}`" for f in term) for term in terms)


@dataclass(frozen=True)
class Encoding:
    """`matrix @ coefficients` is the effect on each level; `to_effects @ coefficients` is what tables show.

    Categorical columns use orthonormal contrasts, so their effects sum to zero and there is no reference group.
    Numeric columns are standardized, so one prior suits any unit of measurement.
    """

    matrix: np.ndarray
    to_effects: np.ndarray
    names: list[str]

    def append_columns(self, other: "Encoding") -> "Encoding":
        matrix = np.hstack([self.matrix, other.matrix])
        return Encoding(matrix, block_diag(self.to_effects, other.to_effects), self.names + other.names)


def encode_formula(formula: str, unit: str, design: Design) -> Encoding:
    terms = parse_formula(formula)
    factors = {factor: encode_factor(factor, unit, design) for term in terms for factor in term}
    design.uses.update((unit, tuple(factor.column for factor in term)) for term in terms)
    column_count = sum(np.prod([factors[f].matrix.shape[1] for f in term]) for term in terms)
    if column_count > MAX_COLUMNS:
        raise ModelError(f"The formula {formula!r} needs {column_count} coefficients; the limit is {MAX_COLUMNS}.")
    blocks = [reduce(_encode_interaction, (factors[factor] for factor in term)) for term in terms]
    return reduce(Encoding.append_columns, blocks)


def list_codings(design: Design) -> list[tuple[str, str, dict[str, Any]]]:
    """Return the unit, the column and the coding of each factor that a formula has used in `design`."""
    codings = []
    for key, coding in design.choices.items():
        if key.startswith(CODING_PREFIX):
            unit, column = key.removeprefix(CODING_PREFIX).rsplit(" ", 1)[0].split(" ", 1)
            codings.append((unit, column, coding))
    return codings


def declare_unscaled_slope(design: Design, column: str, unit: str) -> None:
    """Record `column`, which is standardized already, for `list_codings`."""
    design.choose(f"{CODING_PREFIX}{unit} {column} False", lambda: {"mean": 0.0, "sd": 1.0})


def _encode_interaction(a: Encoding, b: Encoding) -> Encoding:
    matrix = (a.matrix[:, :, None] * b.matrix[:, None, :]).reshape(len(a.matrix), -1)
    return Encoding(matrix, np.kron(a.to_effects, b.to_effects), [f"{x}:{y}" for x, y in product(a.names, b.names)])


def encode_factor(factor: Factor, unit: str, design: Design) -> Encoding:
    """Encode one column. That of a further facet is categorical, even if its labels are numbers."""
    name, values = factor.column, design.read_covariate(factor.column, unit)
    is_coded = factor.coded or find_facet_of_column(design, name) is not None
    coding = design.choose(
        f"{CODING_PREFIX}{unit} {name} {factor.coded}", lambda: _choose_coding(Factor(name, is_coded), unit, values)
    )
    if not values.attrs.get(AT_AVERAGE):
        return _apply_coding(name, unit, values, coding)
    encoding = _apply_coding(name, unit, values.iloc[:0], coding)
    return replace(encoding, matrix=np.zeros((len(values), encoding.matrix.shape[1])))


def find_facet_of_column(design: Design, column: str) -> str | None:
    """Return the further facet that was read from `column`, if there is one."""
    facets = {normalize_column_name(design.facets[name].columns[0]): name for name in design.further_facets}
    return facets.get(normalize_column_name(column))


def _apply_coding(name: str, unit: str, values: pd.Series, coding: dict[str, Any]) -> Encoding:
    ids = values.index
    if "levels" not in coding:
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=float)
        if (is_invalid := ~np.isfinite(numbers)).any():
            raise DataError(
                f"Column {name!r} is a slope, but has no number for {unit} {_format_labels(ids[is_invalid])}. "
                f"Fill it in, or write C({name}) if the numbers are codes for groups."
            )
        standardized = (numbers - coding["mean"]) / coding["sd"]
        return Encoding(standardized[:, None], np.array([[1 / coding["sd"]]]), [name])

    groups = format_group_labels(values)
    level_index = pd.Index(coding["levels"]).get_indexer(groups)
    if (unseen := level_index < 0).any():
        raise DataError(
            f"Column {name!r} has the group {_format_labels(pd.unique(groups[unseen]))} "
            f"for {unit} {_format_labels(ids[unseen])}, "
            f"which the fit has not seen. It knows {_format_labels(coding['levels'])}."
        )
    contrasts = helmert(len(coding["levels"])).T
    return Encoding(contrasts[level_index], contrasts, [f"{name}[{level}]" for level in coding["levels"]])


def _choose_coding(factor: Factor, unit: str, values: pd.Series) -> dict[str, Any]:
    is_numeric = pd.api.types.is_numeric_dtype(values)
    is_slope = is_numeric and not factor.coded
    distinct_count = values.nunique(dropna=is_slope)
    if distinct_count < 2:
        raise ModelError(f"Column {factor.column!r} is the same for every {unit}, so it can have no effect.")
    if is_slope:
        return {"mean": float(values.mean()), "sd": float(values.std(ddof=0))}
    if distinct_count > MAX_COLUMNS:
        raise ModelError(f"Column {factor.column!r} has {distinct_count} groups; the limit is {MAX_COLUMNS}.")
    return {"levels": list(pd.unique(format_group_labels(values.sort_values())))}


def _format_labels(labels: Any) -> str:
    return ", ".join(map(repr, pd.Index(labels)[:5].tolist())) + (", ..." if len(labels) > 5 else "")
