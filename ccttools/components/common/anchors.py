"""Anchors: the parameters that an earlier fit or a table supplies, which put a new cohort on the earlier scale."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import logit

from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component, Draws
from ccttools.graph.entry_keys import list_entry_keys
from ccttools.graph.graph import DrawUnanchored, Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count

# Keys of `Design.choices`: the anchored variables; their values at the average level; the items' keyed directions.
ANCHORED_NAMES, ANCHORED_AVERAGES, ANCHORED_ITEM_KEYS = "anchored names", "anchored averages", "anchored item keys"
DRIFT_DEGREES_OF_FREEDOM = 3  # heavy tails let one anchor drift without moving the link


class Anchors(Component):
    """The anchored entries of a model's variables, which `Model.fit(anchors=)` adds to the terms slot.

    `entries` holds by variable the keys of its anchored entries, and `links` its map to the real line. There, all
    entries in that order are `mean + sd * root @ anchor_noise`. The symmetric matrix `root` has the eigenvectors
    `directions` with the eigenvalues `direction_sds`, and `residual_sd` for all others. Without `sd` they are fixed.
    `locations` holds by facet the variable that sets a level's location, and the sign that makes it a shift.
    `scales` holds by item its reversal and scale points. `choices` are the earlier fit's, and replace new ones.
    """

    entries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    mean: Sequence[float] = ()
    sd: Sequence[float] = ()
    directions: Sequence[Sequence[float]] = ()
    direction_sds: Sequence[float] = ()
    residual_sd: float = 0.0
    locations: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by facet, the labels of anchored locations
    scales: Mapping[str, Sequence[float]] = field(default_factory=dict)
    choices: Mapping[str, Any] = field(default_factory=dict)
    earlier_cohort: Mapping[str, Sequence[float]] = field(default_factory=dict)  # its mean and SD by construct
    is_posterior: bool = False
    estimates_cohort_sd: bool = False
    caveat: str | None = None  # of the earlier fit
    privacy_error: str | None = None  # why the earlier fit cannot be saved without subjects
    is_identified_by_anchors: ClassVar[bool] = False

    def __repr__(self) -> str:
        return f"Anchors({format_count(len(self.mean), 'value')})"

    def traits(self) -> set[str]:
        return {Capability.ANCHORED, *[Capability.ANCHORED_POSTERIOR] * self.is_posterior}

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        priors = {"cohort_mean": Prior("Normal", mu=0, sigma=3)}
        if self.estimates_cohort_sd:
            priors["cohort_sd"] = Prior("LogNormal", mu=0, sigma=0.5)
        return priors | {f"{facet}_drift_sd": Prior("HalfNormal", sigma=0.2) for facet in self._drifting_facets}

    @property
    def _drifting_facets(self) -> list[str]:
        return list(self.locations) if self.is_posterior else []

    def describe(self, traits: frozenset[str]) -> list[str]:
        source = "have the earlier fit's joint posterior as their prior" if self.is_posterior else "are fixed"
        return [
            f"{format_count(len(self.mean), 'value')} of {', '.join(k for k, v in self.entries.items() if v)} {source}",
            "this replaces their priors and constraints above; new levels keep those priors",
            f"scores have mean cohort_mean{' and SD cohort_sd' * self.estimates_cohort_sd}, on the earlier scale",
            *(
                f"{facet}_drift ~ StudentT({DRIFT_DEGREES_OF_FREEDOM}, 0, {facet}_drift_sd), added to each anchored "
                f"{facet}'s shift"
                for facet in self._drifting_facets
            ),
        ]

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        for item, scale in list_item_scales(ratings, design).items():
            if tuple(self.scales.get(item, scale)) != scale:
                raise DataError(
                    f"Item {item!r} has another scale or reverse coding than in the fit in anchors=. Declare the same "
                    "scale= and reverse=, or read the ratings with earlier_fit.ratings.new_ratings(source)."
                )
        design.choices.update(deepcopy(dict(self.choices)) | {ANCHORED_NAMES: list(self.entries)})

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        shared = " and ".join(
            f"{self.find_anchored_levels(design, facet).size} of {format_count(design.count_levels(facet), facet)}"
            for facet in self.locations
        )
        source = "an earlier fit" if self.is_posterior else "fixed values, whose own error the intervals omit"
        notes = [f"Scores are on the scale of {source}." + f" Anchored: {shared}." * bool(shared)]
        if self.earlier_cohort:
            moments = (f"{mean:z.2f} (SD {sd:.2f}) on {name}" for name, (mean, sd) in self.earlier_cohort.items())
            notes.append(f"Measure growth from the earlier cohort's mean score: {', '.join(moments)}.")
        return notes + [f"The fit in anchors= is {self.caveat}, and this fit inherits that."] * bool(self.caveat)

    def find_anchored_levels(self, design: Design, facet: str) -> np.ndarray:
        """Return the indices of the levels of `facet` whose location is anchored."""
        return np.flatnonzero(list_entry_keys(design, [facet], {}).isin(self.levels[facet]))

    def prepare_graph(self, graph: Graph) -> None:
        if graph.population:  # such a graph reads the fitted variables by name
            return
        values, start = self._build_unconstrained_values(graph), 0
        for name, keys in self.entries.items():
            graph.anchors[name] = partial(self._build_variable, graph, name, values, start)
            start += len(keys)

    def build(self, graph: Graph) -> None:
        """Add nothing: `graph` applies the anchors while the other components add their variables."""

    def _build_unconstrained_values(self, graph: Graph) -> TensorVariable:
        mean = graph.data("anchor_mean", np.array(self.mean, dtype=float))
        if not self.sd:
            return mean
        graph.add_dim("anchor", range(len(self.mean)))
        noise = graph.draw("anchor_noise", pm.Normal, "anchor", internal=True)
        directions = np.array(self.directions)
        excess = graph.data("anchor_excess", (np.array(self.direction_sds) - self.residual_sd)[:, None] * directions)
        correlated = (graph.data("anchor_directions", directions) @ noise) @ excess
        sd = np.array(self.sd)
        return (
            mean + graph.data("anchor_sd", sd) * correlated + graph.data("anchor_own_sd", sd * self.residual_sd) * noise
        )

    def _build_variable(
        self,
        graph: Graph,
        name: str,
        values: TensorVariable,
        start: int,
        dims: tuple[str, ...],
        draw_unanchored: DrawUnanchored,
    ) -> TensorVariable:
        keys, link = list_entry_keys(graph.design, dims, graph.label_aliases), self.links[name]
        shape = [graph.design.count_levels(dim) for dim in dims]
        position = pd.Index(self.entries[name], dtype=object).get_indexer(keys).reshape(shape)
        is_new = np.asarray(position < 0)
        if link == "ordered":  # an anchored item lacks only its padding
            is_new = np.repeat(is_new[:, :1], shape[1], axis=1)
        if is_new.all():
            return draw_unanchored(is_new)
        anchored = _constrain(link, values[graph.data(f"{name}_anchor_index", start + np.maximum(position, 0))])
        for facet in self._drifting_facets:
            location_name, sign = self.locations[facet]
            if location_name == name:
                anchored = anchored + sign * pt.shape_padright(self._build_drift(graph, facet), len(dims) - 1)
        if not is_new.any():
            return anchored
        return pt.where(graph.data(f"{name}_is_new", is_new), draw_unanchored(is_new), anchored)

    def _build_drift(self, graph: Graph, facet: str) -> TensorVariable:
        """Return the drift by level of `facet`, which is 0 for a level without an anchor."""
        design, dim = graph.design, f"anchored_{facet}"
        levels = self.find_anchored_levels(design, facet)
        graph.add_dim(dim, design.get_levels(facet)[levels])
        sd = graph.parameter(f"{facet}_drift_sd", positive=True)
        drift = graph.draw(f"{facet}_drift", pm.StudentT, dim, internal=True, nu=DRIFT_DEGREES_OF_FREEDOM, sigma=sd)
        whitening = graph.coordinates.whiten_effects(drift, sd, 0.0, design.count_ratings([facet])[levels])
        graph.coordinates.set_unconstrained_value(drift, whitening.deviation)
        zeros = graph.data(f"{facet}_without_drift", np.zeros(design.count_levels(facet)))
        return zeros[graph.data(f"{dim}_index", levels)].inc(drift)


def find_anchors(components: Sequence[Component]) -> Anchors | None:
    return next((component for component in components if isinstance(component, Anchors)), None)


def list_item_scales(ratings: Ratings, design: Design) -> dict[str, tuple[float, ...]]:
    """Return by item its reversal, whether it is a slider, and its scale points."""
    rows = zip(list_entry_keys(design, ["item"], {}), ratings.reversed, ratings.points, strict=True)
    return {
        item: (float(is_reversed), float(ratings.kind == "slider"), *points[~np.isnan(points)].tolist())
        for item, is_reversed, points in rows
    }


def build_cohort(graph: Graph, construct_sd: TensorVariable | None) -> tuple[TensorVariable, TensorVariable | None]:
    """Return the mean and the SD of an anchored cohort's scores. With a marker, `construct_sd` is that SD."""
    mean = graph.parameter("cohort_mean", "construct")
    if "cohort_sd" not in graph.priors:
        return mean, construct_sd
    return mean, graph.parameter("cohort_sd", "construct", positive=True)


def unconstrain_values(link: str, values: np.ndarray) -> np.ndarray:
    """Map `values` to the real line. Ordered values become the first one and the log gaps along the last axis."""
    with np.errstate(all="ignore"):
        if link == "ordered":
            return np.concatenate([values[..., :1], np.log(np.diff(values))], axis=-1)
        return {"identity": np.asarray, "log": np.log, "logit": logit}[link](values)


def _constrain(link: str, values: TensorVariable) -> TensorVariable:
    if link == "ordered":
        return pt.concatenate([values[:, :1], pt.exp(values[:, 1:])], axis=1).cumsum(1)
    return {"identity": pt.as_tensor, "log": pt.exp, "logit": pt.sigmoid}[link](values)
