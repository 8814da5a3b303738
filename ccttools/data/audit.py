"""Summary of the design and data quality of a set of ratings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ccttools.data.cells import Category, is_missing_marker
from ccttools.data.copies import iter_copy_notes
from ccttools.data.facet import Facet
from ccttools.data.labels import fold_label
from ccttools.data.reading import RatingsParts
from ccttools.data.roles import list_further_facets
from ccttools.data.rows import Rows
from ccttools.data.scales import describe_scales, reverse_categories
from ccttools.utils.formatting import format_count, format_list, format_quoted

_MAX_DISPLAYED_ROWS = 30
_MAX_DISPLAYED_COMPONENTS = 5
_MAX_OCCASION_DAYS = 7
_MIN_CONSTANT_RATER_RATINGS = 3
_SUMMARIES = ["count", "min", "median", "max"]  # replace the category counts on a continuous scale
_OUTLIER_DISTANCE = 3  # from the central 80% interval of the ratings, in multiples of its width
_MAX_ENDPOINT_PROPORTION = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Counts, scales and connectivity of a set of ratings, as returned by `Ratings.audit`.

    Attributes
    ----------
    n_ratings, n_subjects, n_items, n_raters, n_occasions : int
        The size of the design. The count of subjects, raters or occasions is 0 if that role was not specified.
    facets : dict of str to pandas.Series
        For each further facet, the number of ratings by level.
    n_blank, n_missing : int
        The numbers of ratings dropped for being blank, and for having a missing code.
    scale : str
        A description of the scales.
    scale_inferred : bool
        Whether any item's scale was inferred from the ratings.
    reversed_items : list
        The reverse-coded items.
    occasions : list
        The occasion labels in chronological order.
    category_use : pandas.DataFrame
        Counts by item and category. On a continuous scale, each item's count, minimum, median and maximum.
    ratings_per_subject, raters_per_subject : pandas.Series
        Counts by subject.
    n_pieces : int
        The number of connected components of the subject-rater graph.
    pieces : pandas.DataFrame
        A row per connected component, largest first, with counts and examples of its subjects and raters.
    notes : list of str
        What was inferred or dropped, and possible data errors.

    Examples
    --------
    >>> audit = ratings.audit()
    >>> print(audit)
    >>> audit.category_use
    """

    n_ratings: int
    n_subjects: int
    n_items: int
    n_raters: int
    n_occasions: int
    facets: dict[str, pd.Series]
    n_blank: int
    n_missing: int
    scale: str
    scale_inferred: bool
    reversed_items: list[str | int]
    occasions: list[str | int]
    category_use: pd.DataFrame
    ratings_per_subject: pd.Series
    raters_per_subject: pd.Series
    n_pieces: int
    pieces: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        blocks = ["\n".join(f"{name}: {text}" for name, text in self._iter_facts())]
        blocks += [f"{title}\n{table.to_string(max_cols=16)}" for title, table in self._iter_tables()]
        if self.notes:
            blocks.append("\n".join(["Notes", *(f"- {note}" for note in self.notes)]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        facts = "<br>".join(f"<b>{escape(name)}:</b> {escape(text)}" for name, text in self._iter_facts())
        tables = "".join(f"<p><b>{title}</b></p>{table.to_html(escape=True)}" for title, table in self._iter_tables())
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return f"<div><p>{facts}</p>{tables}<ul>{notes}</ul></div>"

    def _iter_facts(self) -> Iterator[tuple[str, str]]:
        counts = {
            "rating": self.n_ratings,
            "subject": self.n_subjects,
            "item": self.n_items,
            "rater": self.n_raters,
            "occasion": self.n_occasions,
            **{name: len(by_level) for name, by_level in self.facets.items()},
        }
        yield "Design", ", ".join(format_count(number, noun) for noun, number in counts.items() if number)
        yield "Dropped", f"{self.n_blank:,} blank, {self.n_missing:,} with a missing code"
        yield "Scale", f"{self.scale} ({'inferred from the ratings' if self.scale_inferred else 'declared'})"
        if self.reversed_items:
            yield "Reversed", format_quoted(self.reversed_items, 20)
        if self.occasions:
            yield "Occasions in order", format_quoted(self.occasions, 12)
        if self.n_subjects:
            yield "Ratings per subject", _format_range(self.ratings_per_subject)
        if self.n_subjects and self.n_raters:
            yield "Raters per subject", _format_range(self.raters_per_subject)
        for name, by_level in self.facets.items():
            yield f"Ratings per {name}", _format_range(by_level)

    def _iter_tables(self) -> Iterator[tuple[str, pd.DataFrame]]:
        use = self.category_use.head(_MAX_DISPLAYED_ROWS).astype("str").fillna("")
        title = "Ratings by item" if list(use.columns) == _SUMMARIES else "Category use"
        yield title + (f" (first {len(use)} items)" if self.n_items > len(use) else ""), use
        if self.n_pieces > 1:
            yield "Largest pieces", self.pieces.head(_MAX_DISPLAYED_COMPONENTS).set_index("piece")


def audit_ratings(parts: RatingsParts) -> Audit:
    roles, origin = parts.facets, parts.origin
    subject, item, rater, occasion = (roles[name] for name in ("subject", "item", "rater", "occasion"))
    if parts.scales[0].is_continuous:
        position, scale_notes = parts.category, _iter_continuous_notes(parts)
        use = pd.Series(position).groupby(item.labels[item.codes].rename("item"), sort=False).agg(_SUMMARIES)
    else:
        position = reverse_categories(parts.category, item.codes, parts.scales)
        counts = np.zeros((len(item.labels), max(len(scale.categories) for scale in parts.scales)), dtype=np.int64)
        np.add.at(counts, (item.codes, position), 1)
        use, scale_notes = _build_category_table(parts, counts), _iter_scale_notes(parts, counts)
    pairs = pd.unique(subject.codes.astype(np.int64) * len(rater.labels) + rater.codes)
    raters_per_subject = np.bincount(pairs // len(rater.labels)) * bool(rater.columns)
    components = _build_component_table(subject, rater)
    scales = dict(zip(item.labels.tolist(), parts.scales, strict=True))
    notes = [
        *origin.notes,
        *scale_notes,
        *_iter_constant_notes(parts, position),
        *iter_copy_notes(parts),
        *_iter_occasion_notes(parts),
        *_iter_facet_notes(parts),
        *(note for name, role in roles.items() for note in _iter_label_notes(name, role)),
    ]
    if len(unrated := parts.unrated.subject_labels):
        notes.append(
            f"All ratings are missing for {format_count(len(unrated), 'subject')}: {format_quoted(unrated)}. They have "
            "no effect on a fit, and their scores are the population's estimate, flagged as unrated."
        )
    if len(components) > 1:
        notes.append(
            f"The design falls into {len(components)} pieces that share no rater; the largest has "
            f"{format_count(components['n_subjects'][0], 'subject')}. Comparisons across pieces rest on the prior."
        )
    subjects = subject.labels.rename("subject")
    return Audit(
        n_ratings=len(position),
        n_subjects=_count_levels(subject),
        n_items=len(item.labels),
        n_raters=_count_levels(rater),
        n_occasions=_count_levels(occasion),
        facets={
            name: pd.Series(np.bincount(roles[name].codes), roles[name].labels.rename(name), name="n_ratings")
            for name in list_further_facets(roles)
        },
        n_blank=origin.n_blank,
        n_missing=origin.n_missing,
        scale=describe_scales(list(scales), parts.scales),
        scale_inferred=any(scale.inferred for scale in parts.scales),
        reversed_items=[label for label, scale in scales.items() if scale.reversed],
        occasions=occasion.labels.tolist() if occasion.columns else [],
        category_use=use,
        ratings_per_subject=pd.Series(np.bincount(subject.codes), subjects, name="n_ratings"),
        raters_per_subject=pd.Series(raters_per_subject, subjects, name="n_raters"),
        n_pieces=len(components),
        pieces=components,
        notes=notes,
    )


def find_connected_components(subject: Facet, rater: Facet) -> tuple[np.ndarray, np.ndarray]:
    """Return the connected component of each subject and of each rater. Component 0 has the most subjects."""
    n_subjects = len(subject.labels)
    size = n_subjects + len(rater.labels)
    adjacency = coo_array((np.ones(len(subject.codes), bool), (subject.codes, rater.codes + n_subjects)), (size, size))
    component = connected_components(adjacency, directed=False)[1]
    largest_first = np.argsort(-np.bincount(component[:n_subjects]), kind="stable")
    component = np.argsort(largest_first)[component]
    return component[:n_subjects], component[n_subjects:]


def _count_levels(role: Facet) -> int:
    return len(role.labels) if role.columns else 0


def _format_range(counts: pd.Series) -> str:
    low, high = counts.min(), counts.max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,}, median {counts.median():g}"


def _build_component_table(subject: Facet, rater: Facet) -> pd.DataFrame:
    counts, examples = {}, {}
    for name, role, component in zip(
        ("subjects", "raters"), (subject, rater), find_connected_components(subject, rater), strict=True
    ):
        sizes = np.bincount(component)
        members = role.labels[np.argsort(component, kind="stable")].tolist()
        counts[f"n_{name}"] = sizes * bool(role.columns)
        examples[name] = [format_list(members[end - n : end], 3) for n, end in zip(sizes, sizes.cumsum(), strict=True)]
    return pd.DataFrame(counts | examples).rename_axis("piece").reset_index()


def _build_category_table(parts: RatingsParts, use: np.ndarray) -> pd.DataFrame:
    """Return counts by item and original category code, with NA where a category is not on an item's scale."""
    rows = [dict(zip(s.categories, counts, strict=False)) for s, counts in zip(parts.scales, use, strict=True)]
    table = pd.DataFrame(rows, parts.facets["item"].labels.rename("item")).rename_axis(columns="category")
    if not table.isna().any(axis=None):
        return table
    return (table.sort_index(axis=1) if table.columns.dtype.kind in "if" else table).astype("Int64")


def _iter_scale_notes(parts: RatingsParts, use: np.ndarray) -> Iterator[str]:
    inferred = np.flatnonzero([scale.inferred for scale in parts.scales])
    if not len(inferred) or parts.scales[0].kind == "nominal":
        return
    categories = parts.scales[inferred[0]].categories
    items, use = parts.facets["item"].labels[inferred], use[inferred, : len(categories)]
    for endpoint, word in ((0, "bottom"), (-1, "top")):
        if len(unreached_items := items[use[:, endpoint] == 0]):
            yield (
                f"The {word} of the inferred scale, {categories[endpoint]}, is never reached by "
                f"{format_count(len(unreached_items), 'item')}: {format_quoted(unreached_items, 10)}. "
                "If their scale is shorter, say so in scale=."
            )
    unused: list[Category] = [category for category, n in zip(categories, use.sum(axis=0), strict=True) if not n]
    if unused:
        yield (
            f"Nobody chose {format_quoted(unused)}, kept as part of the inferred scale. If that is wrong, list the "
            "categories in scale=, or codes for no rating in missing=."
        )
    if categories[0] == -1 and len(categories) > 3:
        yield "The inferred scale starts at -1. If that is a code for no rating, pass missing=[-1]."


def _iter_continuous_notes(parts: RatingsParts) -> Iterator[str]:
    values, scale = parts.category, parts.scales[0]
    low, high = np.quantile(values, [0.1, 0.9])
    outliers = np.unique(values[np.maximum(low - values, values - high) > _OUTLIER_DISTANCE * (high - low)])
    if scale.kind == "continuous" and outliers.size and high > low:
        yield (
            f"Far from most ratings, which lie from {low:g} to {high:g}: {format_list([f'{x:g}' for x in outliers])}. "
            "Such values weigh heavily. If they mean no rating, list them in missing=."
        )
    if scale.kind == "slider" and (proportion := np.isin(values, scale.endpoints).mean()) > _MAX_ENDPOINT_PROPORTION:
        yield (
            f"{proportion:.0%} of the ratings lie at an end of the slider, which a continuous response describes "
            "poorly. Consider binning them into ordered categories."
        )


def _iter_constant_notes(parts: RatingsParts, position: np.ndarray) -> Iterator[str]:
    for name, preposition, min_count in (("item", "for", 2), ("rater", "from", _MIN_CONSTANT_RATER_RATINGS)):
        role = parts.facets[name]
        statistics = pd.Series(position).groupby(role.codes).agg(["min", "max", "size"])
        constant = role.labels[
            statistics.index[(statistics["min"] == statistics["max"]) & (statistics["size"] >= min_count)]
        ]
        # A constant item on a nominal scale is unanimous agreement, not an error.
        if len(constant) and (role.columns if name == "rater" else parts.scales[0].kind != "nominal"):
            yield (
                f"One value throughout {preposition} {format_count(len(constant), name)}: "
                f"{format_quoted(constant, 10)}."
            )


def _iter_occasion_notes(parts: RatingsParts) -> Iterator[str]:
    subject, occasion = parts.facets["subject"], parts.facets["occasion"]
    times, are_dates = Rows(*parts[:4]).get_observation_times()
    if not are_dates:
        return
    visits = pd.Series(times).groupby([subject.codes, occasion.codes]).mean()
    gaps = visits.groupby(level=0).diff().dropna().abs()
    # If all gaps are short, as in a daily or weekly design, each visit is a separate occasion.
    short_gaps = gaps[(gaps <= _MAX_OCCASION_DAYS) & (gaps <= gaps.max() / 4)]
    if len(short_gaps):
        subject_code, occasion_code = short_gaps.index[0]
        yield (
            f"{format_count(len(short_gaps), 'visit')} within {_MAX_OCCASION_DAYS} days of the subject's previous one, "
            f"such as {format_quoted(subject.labels[[subject_code]])} on "
            f"{format_quoted(occasion.labels[[occasion_code]])}, count as separate occasions. If such forms are one "
            "round of assessment, give them one label in a column, and name that in occasion=."
        )


def _iter_facet_notes(parts: RatingsParts) -> Iterator[str]:
    """Name the further facets whose levels the subjects, or the raters, do not connect."""
    for name in list_further_facets(parts.facets):
        for role in ("subject", "rater"):
            if len(parts.facets[role].labels) < 2:
                continue
            if group_count := find_connected_components(parts.facets[name], parts.facets[role])[0].max():
                yield (
                    f"The levels of {name!r} fall into {group_count + 1:,} groups that share no {role}. Differences "
                    f"between those groups count as effects of {name!r}, which assumes that {role}s were assigned to "
                    "them at random."
                )


def _iter_label_notes(name: str, role: Facet) -> Iterator[str]:
    if pd.api.types.is_integer_dtype(role.labels):
        return
    variants = defaultdict(list)
    for label in map(str, role.labels.tolist()):
        normalized = fold_label(label)
        normalized = normalized.rstrip(".") or normalized
        variants[normalized.lstrip("0") if normalized.isdigit() else normalized].append(label)
    if groups := [" and ".join(map(repr, group)) for group in variants.values() if len(group) > 1]:
        yield (
            f"Some {name} labels differ only in case, spacing, a final dot or leading zeros, and count as different "
            f"{name}s: {format_list(groups, separator='; ')}."
        )
    texts = [group[0] for normalized, group in variants.items() if normalized and not normalized.isdigit()]
    if texts and len(texts) <= len(variants) / 4:
        yield f"The {name}s are numbered, apart from {format_quoted(texts)}. Check those ids."
    elif markers := [
        label for normalized, group in variants.items() if is_missing_marker(normalized) for label in group
    ]:
        yield f"{format_quoted(markers)} is read as the name of one {name}. If it means unknown, correct those rows."
