"""Dims that cross facets. Their levels are the observed combinations, except where cells form a grid."""

from collections.abc import Iterable

from ccttools.data.roles import ROLES, list_further_facets

# The crossings that have a name of their own. Any other is named by its dims, such as "rater:task".
NAMED_CROSSINGS = {
    "cell": ("subject", "item"),
    "form": ("subject", "rater"),
    "visit": ("subject", "occasion"),
    "visit_cell": ("visit", "item"),
    "visit_form": ("visit", "rater"),
}
SEPARATOR = ":"


def split_crossing(dim: str) -> tuple[str, ...]:
    """Return the two dims that `dim` crosses, of which the first may be a crossing, or () if it is no crossing."""
    return tuple(dim.rsplit(SEPARATOR, 1)) if SEPARATOR in dim else NAMED_CROSSINGS.get(dim, ())


def select_facet_dims(dims: Iterable[str], facet: str) -> list[str]:
    """Return the `dims` whose levels each belong to one level of `facet`: itself, its crossings and "rating"."""
    return [dim for dim in dims if dim in (facet, "rating") or select_facet_dims(split_crossing(dim), facet)]


def list_crossed_facets(dim: str) -> list[str]:
    """Return the dims that `dim` crosses, recursively, or `dim` itself if it is no crossing."""
    return [facet for part in split_crossing(dim) for facet in list_crossed_facets(part)] or [dim]


def join_facets(facets: Iterable[str]) -> str:
    """Return the dim that crosses `facets`. It does not depend on their order: roles come first, then names sorted."""
    names = set(facets)
    return SEPARATOR.join([*(role for role in ROLES if role in names), *sorted(list_further_facets(names))])
