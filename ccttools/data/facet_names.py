"""Validation of `facets=`. A facet's name becomes a dim, a column of tables and a key of a saved fit."""

import re
from collections.abc import Mapping, Sequence

from ccttools.data.cells import ensure_list
from ccttools.data.roles import ROLES
from ccttools.data.table import format_header
from ccttools.utils.errors import DataError

type FacetsOption = str | Sequence[str] | Mapping[str, str] | None

RENAMING_ADVICE = "Rename its column, or map another name to it in facets= (NAME=COLUMN on the command line)."
# `Graph` rejects the names that only some models use.
RESERVED_NAMES = frozenset(
    {
        *("category", "time", "rating", "covariate"),
        *("cell", "form", "visit", "visit_cell", "visit_form", "scale", "observation", "chain", "draw", "batch"),
        *("construct", "other_construct", "other_item", "cut", "gap", "step", "culture", "true_class", "answer"),
        *("subjects", "items", "raters", "halo", "noise", "covariates"),  # the sources of variance
        *("mean", "sd", "lower", "upper", "points", "points_lower", "points_upper", "n_ratings", "caveat"),
        *("statistic", "observed", "expected", "z", "p_adjusted", "status", "copy"),
    }
)
_NUMBERED_NAME = re.compile(r"subject_group_.*|covariate_.*")


def resolve_facet_columns(facets: FacetsOption) -> dict[str, tuple[str, ...]]:
    """Return the column of each further facet by name."""
    pairs = facets.items() if isinstance(facets, Mapping) else [(column, column) for column in ensure_list(facets)]
    columns: dict[str, tuple[str, ...]] = {}
    for key, column in pairs:
        if ensure_list(column) != [column]:
            raise DataError(f"facets= takes one column for each facet, not {column!r}.")
        _validate_name(name := format_header(key))
        if name in columns:
            raise DataError(f"facets= names {name!r} twice.")
        columns[name] = (format_header(column),)
    return columns


def _validate_name(name: str) -> None:
    if name in ROLES:
        raise DataError(f"A facet cannot be named {name!r}, which is a role. Name its column in {name}=.")
    if not name or {":", "/"} & set(name):
        raise DataError(f"A facet's name cannot be empty or contain ':' or '/', as in {name!r}. {RENAMING_ADVICE}")
    if name in RESERVED_NAMES or _NUMBERED_NAME.fullmatch(name):
        raise DataError(f"A facet cannot be named {name!r}, which models and tables use. {RENAMING_ADVICE}")
