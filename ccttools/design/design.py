"""The levels and indices of the facets and their crossings, on which a graph is built."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.data.facet import Facet
from ccttools.data.roles import list_further_facets
from ccttools.design.choices import ChoiceStore
from ccttools.design.copies import Copies
from ccttools.design.crossings import NAMED_CROSSINGS, select_facet_dims, split_crossing
from ccttools.utils.errors import ModelError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

# Minimum proportion of rated cells for which the cells form a complete grid.
MIN_GRID_DENSITY = 0.5
GROUPING = "subject_group_"
BATCH = "batch"  # a dim of length 1, for values that all unseen subjects or raters share
MISSING_LEVEL = "(missing)"
AVERAGE_LABEL = "average"


@dataclass(frozen=True, eq=False)
class Design:
    """The rows to fit or to predict. Variants come from `replace`, and share the `choices` and `uses`.

    `category` is None for rows to predict. `choices` holds every data-dependent decision as JSON, so that a graph
    for other rows reuses it. With occasions, `times` has a value per row, and `fixed_visits` marks the visits that
    keep their fitted draws. For ratings that are scored after a fit, `unseen` marks the levels that were not
    fitted, of each facet with a population. `added_levels` are those of the dims that components add. A design
    without rows takes the levels of its crossings from `stored_crossings`, as indices in the table of all pairs.
    """

    facets: Mapping[str, Facet]
    n_categories: np.ndarray
    covariate: Callable[[str, str], pd.Series]
    category: np.ndarray | None = None
    choices: ChoiceStore = field(default_factory=ChoiceStore)
    times: np.ndarray | None = None
    fixed_visits: np.ndarray | None = None
    unseen: Mapping[str, np.ndarray] | None = None
    added_levels: Mapping[str, pd.Index] = field(default_factory=dict)
    stored_crossings: Mapping[str, Sequence[int]] = field(default_factory=dict)
    averaged_facets: frozenset[str] = frozenset()  # those whose single level is the average of the fitted ones
    uses: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)  # (unit, columns of one formula term)
    _derived: dict[str, tuple[Any, np.ndarray]] = field(default_factory=dict, init=False)  # cache of `_index_levels`

    @classmethod
    def from_ratings(cls, ratings: Ratings, choices: Mapping[str, Any] | None = None) -> "Design":
        over_time = len(ratings.labels["occasion"]) > 1
        times, are_dates = ratings.get_observation_times() if over_time else (None, False)
        timing = {"over time": True, "times are dates": are_dates} if over_time else {}
        return cls(
            ratings.facets,
            ratings.n_categories,
            ratings.covariate,
            ratings.codes["category"].to_numpy(dtype=float if ratings.is_continuous else np.int64),
            ChoiceStore(timing | dict(choices or {})),
            times,
        )

    def replace_rows(
        self,
        covariate: Callable[[str, str], pd.Series],
        times: np.ndarray | None,
        **levels: tuple[pd.Index, np.ndarray],
    ) -> "Design":
        """Return a design of other rows to predict, with a copy of the choices.

        `levels` are the labels and codes by facet. A facet that they omit has the single level "average".
        """
        average = pd.Index([AVERAGE_LABEL]), np.zeros_like(levels["item"][1])
        facets = {name: facet.replace_levels(*levels.get(name, average)) for name, facet in self.facets.items()}
        choices, averaged = ChoiceStore(self.choices), frozenset(facets.keys() - levels.keys())
        return Design(facets, self.n_categories, covariate, None, choices, times, averaged_facets=averaged)

    def __len__(self) -> int:
        return self.facets["item"].codes.size

    @property
    def named(self) -> set[str]:
        """The facets that the user specified."""
        return {name for name, facet in self.facets.items() if facet.columns}

    @property
    def further_facets(self) -> list[str]:
        """The facets besides subject, item, rater and occasion."""
        return list_further_facets(self.facets)

    def require_facets(self, names: Iterable[str]) -> None:
        """Raise a ModelError unless each of `names` is a facet."""
        for name in names:
            if name not in self.facets:
                raise ModelError(
                    f"{name!r} is not a facet of these ratings.{suggest_nearest_name(name, self.facets)} Their facets "
                    f"are {format_quoted(self.facets, 12)}. Name the column of a further one in facets= when reading."
                )

    def select_averaged_dims(self, dims: Iterable[str]) -> list[str]:
        """Return the `dims` that scores and points average over: those within a rater or a further facet."""
        return [dim for dim in dims if any(select_facet_dims([dim], name) for name in ("rater", *self.further_facets))]

    def is_nested(self, inner: Sequence[str], outer: Sequence[str]) -> bool:
        """Return whether the ratings of each combination of the dims `inner` share one combination of `outer`."""
        inner_index, outer_index = (pd.factorize(self.compute_index(*dims))[0] for dims in (inner, outer))
        return pd.unique(inner_index * len(self) + outer_index).size == inner_index.max() + 1

    def is_confounded(self, first: Sequence[str], second: Sequence[str]) -> bool:
        """Return whether the combinations of the dims `first` and of `second` partition the ratings identically."""
        return self.is_nested(first, second) and self.is_nested(second, first)

    @property
    def has_split_cells(self) -> bool:
        """Whether a further facet varies among the ratings of one scoring unit and item."""
        return any(not self.is_nested([self.scoring_unit, "item"], [name]) for name in self.further_facets)

    @property
    def over_time(self) -> bool:
        return self.choices.get("over time", False)

    @property
    def scoring_unit(self) -> str:
        """The dim that indexes scores: "subject", or "visit" if there are several occasions."""
        return "visit" if self.over_time else "subject"

    @property
    def subject_of_scoring_unit(self) -> np.ndarray:
        return self.split_pairs("visit")["subject"] if self.over_time else np.arange(self.count_levels("subject"))

    @property
    def visit_times(self) -> np.ndarray:
        """The mean time of each visit's ratings."""
        return np.bincount(self.compute_index("visit"), self.times) / self.count_ratings(["visit"])

    def qualify_name(self, name: str) -> str:
        """Return `name` ("cell", "form" or "score"), prefixed with "visit_" if there are several occasions."""
        return f"visit_{name}" if self.over_time else name

    def choose[T](self, key: str, decide: Callable[[], T]) -> T:
        """Return the choice stored under `key`, which `decide` computes from the fitted data on first use."""
        if key not in self.choices:
            self.choices[key] = decide()
        return self.choices[key]

    def override_choices(self, choices: Mapping[str, Any]) -> "Design":
        """Return a design with a separate store, in which `choices` replace those of this one."""
        return replace(self, choices=ChoiceStore({**self.choices, **choices}))

    def read_covariate(self, name: str, unit: str) -> pd.Series:
        """Return the covariate `name` with a value per level of `unit`, and record it so that the fit keeps it."""
        self.uses.add((unit, (name,)))
        return self.covariate(name, unit)

    @property
    def columns_used(self) -> set[str]:
        return {column for _, columns in self.uses for column in columns}

    def choose_grouping_dim(self, column: str) -> str:
        """Return the name of the dim whose levels are the subjects' values in `column`."""
        return self.choose(f"grouping {column}", lambda: f"{GROUPING}{len(self.groupings) + 1}")

    @property
    def groupings(self) -> dict[str, str]:
        """The column of each dim that `choose_grouping_dim` has named."""
        prefix = "grouping "
        return {
            dim: key.removeprefix(prefix)
            for key, dim in self.choices.items()
            if key.startswith(prefix) and isinstance(dim, str)
        }

    @property
    def indexed_dims(self) -> list[str]:
        """The dims in which each rating has a level, apart from the crossings without a name of their own."""
        return [*self.facets, *self.groupings, *NAMED_CROSSINGS, "scale", "rating"]

    def is_indexed(self, dim: str) -> bool:
        """Return whether each rating has a level in `dim`."""
        return all(map(self.is_indexed, crossed)) if (crossed := split_crossing(dim)) else dim in self.indexed_dims

    def has_population(self, dim: str) -> bool:
        """Return whether the fitted levels of `dim` are a sample from a population that new levels are drawn from."""
        if dim in self.facets:
            return self.facets[dim].has_population
        return dim == "rating" or dim.startswith(GROUPING) or any(map(self.has_population, split_crossing(dim)))

    def count_levels(self, *dims: str) -> int:
        """Return the product of the level counts of `dims`."""
        return int(np.prod([len(self.get_levels(dim)) for dim in dims]))

    def get_levels(self, dim: str) -> pd.Index:
        if dim in self.facets:
            return self.facets[dim].labels
        if split_crossing(dim):
            return pd.RangeIndex(self._index_levels(dim)[0].size)
        if dim.startswith(GROUPING):
            return self._index_levels(dim)[0]
        return pd.RangeIndex(len(self)) if dim == "rating" else self.added_levels[dim]

    def compute_index(self, *dims: str) -> np.ndarray:
        """Return each rating's index in a flattened table over `dims`."""
        flat_index = np.zeros(len(self), dtype=np.int64)
        for dim in dims:
            if split_crossing(dim) or dim.startswith(GROUPING):
                code = self._index_levels(dim)[1]
            elif dim == "scale":
                code = self.item_scale[self.facets["item"].codes]
            else:
                code = np.arange(len(self)) if dim == "rating" else self.facets[dim].codes
            flat_index = flat_index * self.count_levels(dim) + code
        return flat_index

    def split_pairs(self, pair: str) -> dict[str, np.ndarray]:
        """Return, for each level of `pair`, its index in each of the two paired dims."""
        first, second = split_crossing(pair)
        return dict(
            zip((first, second), np.divmod(self._index_levels(pair)[0], self.count_levels(second)), strict=True)
        )

    def map_levels(self, inner: str, outer: str) -> np.ndarray:
        """Return, for each level of `inner`, the index of the level of `outer` that contains it."""
        outer_index = np.zeros(self.count_levels(inner), dtype=np.int64)
        outer_index[self.compute_index(inner)] = self.compute_index(outer)
        return outer_index

    def build_label_table(self, dim: str) -> pd.DataFrame:
        """Return the user's labels for each level of `dim`, with a column per role."""
        if not split_crossing(dim):
            return pd.DataFrame({dim: self.get_levels(dim)})
        parts = [
            self.build_label_table(role).take(codes).reset_index(drop=True)
            for role, codes in self.split_pairs(dim).items()
        ]
        return pd.concat(parts, axis=1)

    def count_ratings(self, dims: Sequence[str], weights: np.ndarray | None = None) -> np.ndarray:
        """Count the ratings per entry of a table over `dims`, broadcast along dims that ratings do not index."""
        indexed = [dim for dim in dims if self.is_indexed(dim)]
        counts = np.bincount(self.compute_index(*indexed), weights, minlength=self.count_levels(*indexed)).astype(float)
        shape = [self.count_levels(dim) for dim in dims]
        return np.broadcast_to(counts.reshape([self.count_levels(d) if d in indexed else 1 for d in dims]), shape)

    def count_combinations(self, *dims: str) -> int:
        """Count the observed combinations of `dims`."""
        return pd.unique(self.compute_index(*dims)).size

    def has_repeats(self, *dims: str) -> bool:
        """Return whether some combination of `dims` has more than one rating."""
        return self.count_combinations(*dims) < len(self)

    @cached_property
    def copies(self) -> Copies:
        """The ratings that duplicate another rater's form."""
        assert self.category is not None
        return Copies.from_ratings(
            self.compute_index(self.scoring_unit),
            self.compute_index("item"),
            self.compute_index("rater"),
            self.category,
        )

    @cached_property
    def scales(self) -> np.ndarray:
        """The distinct category counts, in ascending order."""
        return np.unique(self.n_categories)

    @cached_property
    def item_scale(self) -> np.ndarray:
        return np.searchsorted(self.scales, self.n_categories)

    @property
    def cell_dims(self) -> tuple[str, ...]:
        def is_grid_dense() -> bool:
            return self.count_combinations(self.scoring_unit, "item") >= MIN_GRID_DENSITY * self.count_levels(
                self.scoring_unit, "item"
            )

        return ("subject", "item") if self.choose("cells form a grid", is_grid_dense) else ("cell",)

    @property
    def truth_dims(self) -> tuple[str, ...]:
        """`cell_dims`, with the scoring unit substituted for the subject."""
        return (self.qualify_name("cell"),) if self.cell_dims == ("cell",) else (self.scoring_unit, "item")

    def _index_levels(self, dim: str) -> tuple[Any, np.ndarray]:
        """Return the levels of a grouping or the flat indices of a pair's levels, and each rating's level."""
        if dim not in self._derived:
            if not (crossed := split_crossing(dim)):
                values = self.read_covariate(self.groupings[dim], "subject")
                by_subject, labels = pd.factorize(format_group_labels(values), sort=True)
                self._derived[dim] = pd.Index(labels), by_subject[self.facets["subject"].codes]
            elif dim in self.stored_crossings:
                self._derived[dim] = np.array(self.stored_crossings[dim], dtype=np.int64), np.empty(0, dtype=np.int64)
            elif dim in ("cell", "visit_cell") and self.cell_dims != ("cell",):
                self._derived[dim] = np.arange(self.count_levels(*crossed)), self.compute_index(*crossed)
            else:
                self._derived[dim] = pd.factorize(self.compute_index(*crossed), sort=True)[::-1]
        return self._derived[dim]


def format_group_labels(values: pd.Series) -> np.ndarray:
    def format_label(value: Any) -> str:
        is_integer = isinstance(value, float) and value.is_integer()
        return MISSING_LEVEL if pd.isna(value) else str(int(value) if is_integer else value)

    return np.array([format_label(value) for value in values], dtype=object)
