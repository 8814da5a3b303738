"""The data of a fit, which tables, checks and storage read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.data import Ratings
from ccttools.design.choices import ChoiceStore
from ccttools.design.design import Design
from ccttools.graph.specification import ModelSpecification
from ccttools.posterior.metadata import Record
from ccttools.utils.errors import ModelError


@dataclass(frozen=True)
class DerivedResult:
    """A result that is computed from the model's graph. `name` is its key in `Posterior.cache` and in saved fits."""

    name: str
    compute: Callable[["Posterior"], xr.Dataset]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Posterior draws (`idata`), with the model and ratings that they came from.

    In a fit saved with `subjects=False`, `ratings` has no rows and only serves to read new ones. `anonymized_design`
    then holds the `occasions`, the rater and item `covariates` and the levels of the `crossings` that scoring needs;
    otherwise it is None.

    With `Judges`, `ratings` are those of the reference raters, and `all_ratings` has those of the judges too.
    """

    model: ModelSpecification
    ratings: Ratings
    idata: xr.DataTree
    record: Record
    cache: dict[str, xr.Dataset] = field(default_factory=dict)
    anonymized_design: Mapping[str, Any] | None = None
    all_ratings: Ratings | None = None

    @property
    def converged(self) -> bool:
        """Whether the chains meet the criteria on divergences, R-hat, bulk and tail ESS, and the energy."""
        return self.record.converged

    @property
    def notes(self) -> list[str]:
        """Messages about the selected model, the design and the estimates."""
        return [*self.model.notes, *self.record.notes]

    @cached_property
    def design(self) -> Design:
        if (anonymized := self.anonymized_design) is None:
            return Design.from_ratings(self.ratings, self.record.choices)

        def get_covariate(column: str, unit: str) -> pd.Series:
            return pd.Series(anonymized["covariates"].get(unit, {}).get(column, []))

        empty, facets = np.empty(0, dtype=np.int64), self.ratings.facets
        for name, labels in {"subject": [], "occasion": anonymized["occasions"]}.items():
            facets[name] = facets[name].replace_levels(pd.Index(labels), empty)
        choices, crossings = ChoiceStore(self.record.choices), anonymized.get("crossings", {})
        return Design(
            facets, self.ratings.n_categories, get_covariate, empty, choices, np.empty(0), stored_crossings=crossings
        )

    @property
    def input_ratings(self) -> Ratings:
        """The ratings in whose labels and layout new ones are read."""
        return self.ratings if self.all_ratings is None else self.all_ratings

    @property
    def has_subjects(self) -> bool:
        """False for a fit that was saved with ``subjects=False``."""
        return self.anonymized_design is None

    def require_subjects(self) -> None:
        if not self.has_subjects:
            raise ModelError(
                "This fit was saved with subjects=False. It offers score_new, predict, raters, items, effects and "
                "population; for anything else, open the full fit."
            )

    def get_derived_result(self, result: DerivedResult) -> xr.Dataset:
        """Return `result` from `cache`, computing it on first use."""
        if result.name not in self.cache:
            self.cache[result.name] = result.compute(self)
        return self.cache[result.name]
