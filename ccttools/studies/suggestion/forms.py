"""The rows of a suggested form, which has the items and conditions of one of the unit's fitted forms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ccttools.data import Ratings, Rows
from ccttools.design.design import Design


@dataclass(frozen=True)
class PlannedForms:
    """Each entry of `form` and `source` is a planned rating: the index of its form, and of the rating that it copies.

    `levels` holds each planned rating's index in the rater and in each further facet.
    """

    form: np.ndarray
    source: np.ndarray
    levels: dict[str, np.ndarray]

    @classmethod
    def from_pairs(cls, design: Design, units: np.ndarray, raters: np.ndarray) -> "PlannedForms":
        """Plan a form per entry of `units` and `raters`. A unit's entries take its longest fitted forms in turn."""
        dim = design.qualify_name("form")
        form_units, fitted_form = design.split_pairs(dim)[design.scoring_unit], design.compute_index(dim)
        sizes = np.bincount(fitted_form)
        longest = np.flatnonzero(sizes == pd.Series(sizes).groupby(form_units).transform("max"))
        start, stop = np.searchsorted(form_units[longest], [units, units + 1])
        template = longest[start + np.arange(units.size) % (stop - start)]
        form = np.arange(units.size).repeat(sizes[template])
        offsets = np.cumsum(sizes)[template] - np.cumsum(sizes[template])
        source = np.argsort(fitted_form, kind="stable")[offsets[form] + np.arange(form.size)]

        levels = {"rater": raters[form]}
        for name in design.further_facets:
            follows_rater = design.is_nested(["rater"], [name]) and not design.is_nested([design.scoring_unit], [name])
            levels[name] = (
                design.map_levels("rater", name)[raters[form]] if follows_rater else design.compute_index(name)[source]
            )
        return cls(form, source, levels)

    def build_rows(self, ratings: Ratings) -> Rows:
        frame, facets = ratings.take(self.source).to_frame(), ratings.facets
        for name, codes in self.levels.items():
            frame[facets[name].columns[0]] = facets[name].labels[codes]
        return ratings.rows(frame)

    def build_id_table(self, design: Design) -> pd.DataFrame:
        """Return a row per form, with its scoring unit, its rater and the further facets that no fitted form varies."""
        first = np.unique(self.form, return_index=True)[1]
        units = design.compute_index(design.scoring_unit)[self.source[first]]
        table = design.build_label_table(design.scoring_unit).take(units).reset_index(drop=True)
        names = [name for name in self.levels if design.is_nested([design.qualify_name("form")], [name])]
        return table.assign(**{name: design.get_levels(name)[self.levels[name][first]] for name in names})
