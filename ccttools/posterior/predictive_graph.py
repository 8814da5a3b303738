"""A fit's graph, built for other rows and conditioned on the fit's draws.

Fitted levels take their draws. Other levels are sampled from their population distribution once per draw, so that
all rows of a new rater or subject share the values.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ccttools.data import Rows
from ccttools.design.crossings import split_crossing
from ccttools.design.design import BATCH, GROUPING, Design
from ccttools.design.formula import AT_AVERAGE
from ccttools.graph.capability import Capability
from ccttools.graph.evaluation import FOR_MANY_RATINGS, build_uncompiled_function, substitute_variables
from ccttools.graph.extra_factors import require_forward_sampling
from ccttools.posterior.average_level import compute_average_level
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import UNSEEN, build_fitted_positions, extend_with_fitted_visits
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError

AVERAGE = -2  # sentinel index: the mean over all fitted levels
VALUES_PER_CHUNK = 100_000


class ConditionedGraph:
    """`positions` holds, by facet, each level's index in the fit, or UNSEEN or AVERAGE, which is the default.

    Variables in `resampled_names` are resampled even for fitted levels. `source` is the design that the draws
    belong to, by default the fit's.
    """

    def __init__(
        self,
        fit: Posterior,
        design: Design,
        positions: dict[str, np.ndarray],
        resampled_names: Collection[str] = (),
        source: Design | None = None,
        with_outcomes: bool = False,
    ) -> None:
        self.fit, self.graph = fit, fit.model.build_graph(design, population=True, with_outcomes=with_outcomes)
        averages = {name: np.full_like(indices, AVERAGE) for name, indices in build_fitted_positions(design).items()}
        self._positions, self._source = averages | positions, source or fit.design
        self.conditioned_names = [
            name for name, v in self.graph.variables.items() if v.used_in_prediction and name not in resampled_names
        ]
        for name in self.conditioned_names:
            for dim in self.graph.variables[name].joint_dims:
                if (position := self.find_fitted_indices(dim)) is not None and (position == UNSEEN).any():
                    raise ModelError(
                        f"{name!r} has a joint distribution over the fitted levels of {dim!r}, and none for new ones."
                    )

    @classmethod
    def from_fitted_rows(
        cls, fit: Posterior, resampled_names: Collection[str] = (), *, with_ratings: bool = False
    ) -> "ConditionedGraph":
        design = Design.from_ratings(fit.ratings, fit.record.choices)
        design = design if with_ratings else replace(design, category=None)
        positions = build_fitted_positions(design) | {"rating": np.arange(len(design))}
        return cls(fit, design, positions, resampled_names, with_outcomes=True)

    @classmethod
    def from_rows(cls, fit: Posterior, rows: Rows) -> "ConditionedGraph":
        """Build the graph for `rows`. With occasions, a row per fitted visit of their subjects is appended."""
        extension = extend_with_fitted_visits(fit, rows)
        return cls(fit, extension.design, extension.positions)

    @classmethod
    def from_average_rater(
        cls, fit: Posterior, subjects: np.ndarray, source: Design | None = None
    ) -> "ConditionedGraph":
        """Build the graph for all items and visits of `subjects`, at the average rater and level of further facets."""
        base = source or fit.design
        design = build_average_rater_design(fit, subjects, base)
        return cls(fit, design, {"subject": subjects, "occasion": np.arange(base.count_levels("occasion"))}, (), base)

    def find_fitted_entries(self, name: str) -> np.ndarray:
        """Return a mask of the entries of variable `name` that have draws."""
        dims = self.graph.variables[name].dims
        is_fitted = np.ones([self.graph.design.count_levels(dim) for dim in dims], dtype=bool)
        for axis, dim in enumerate(dims):
            if (position := self.find_fitted_indices(dim)) is not None:
                np.moveaxis(is_fitted, axis, 0)[position == UNSEEN] = False
        return is_fitted

    def iterate_draws(self, name: str, samples: Samples) -> Iterator[np.ndarray]:
        """Yield each sample of variable `name`, indexed by this graph's levels. Unseen entries are arbitrary."""
        values, draw = samples.locate_draws(name)
        positions = [self.find_fitted_indices(dim) for dim in self.graph.variables[name].dims]
        max_size = max(values[0, 0].size, self.graph.design.count_levels(*self.graph.variables[name].dims), 1)
        chunk_size = max(VALUES_PER_CHUNK // max_size, 1)
        for start in range(0, len(samples), chunk_size):
            chunk = values[samples.chain[start : start + chunk_size], draw[start : start + chunk_size]]
            chunk = _select_levels(self.fit, name, chunk, positions)
            yield from (chunk[k, ...] for k in range(len(chunk)))

    def evaluate_outputs(
        self, outputs: Sequence[TensorVariable], samples: Samples, seed: int
    ) -> Iterator[list[np.ndarray]]:
        """Yield the values of `outputs`, which are tensors of `graph`, for each sample."""
        replacements, inputs, fully_fitted = self.graph.observed_values, {}, []
        for name in self.conditioned_names:
            variable, is_fitted = self.graph.variables[name].value, self.find_fitted_entries(name)
            fully_fitted += [variable] * bool(is_fitted.all())
            if is_fitted.any():
                draw_input = inputs[name] = variable.type()
                resampled = variable.owner.clone().outputs[variable.index]
                replacements[variable] = draw_input if is_fitted.all() else pt.where(is_fitted, draw_input, resampled)
        if self.graph.has_user_components:
            require_forward_sampling(self.graph, set(ancestors(outputs, fully_fitted)).difference(fully_fitted))
        with pytensor.config.change_flags(traceback__limit=0):  # a traceback per cloned node is most of the time
            outputs = substitute_variables(outputs, replacements)
        needed = set(ancestors(outputs))
        inputs = {name: draw_input for name, draw_input in inputs.items() if draw_input in needed}
        function = build_uncompiled_function(list(inputs.values()), outputs, seed, FOR_MANY_RATINGS)
        function.trust_input = True
        streams = [self.iterate_draws(name, samples) for name in inputs]
        for _ in range(len(samples)):
            yield function(*map(next, streams))

    def count_other_ratings(self) -> np.ndarray:
        """Return, by row and category, the number of fitted ratings of the row's cell by other raters.

        For copied forms, return instead the probability that the row is a copy of such a rating.
        """
        design, fitted = self.graph.design, self._source
        counts = np.zeros((len(design), design.scales[-1]))
        if not {Capability.RECONCILED, Capability.COPIED} & self.fit.model.traits or not len(fitted):
            return counts
        roles = ["subject", "rater", *["occasion"] * design.over_time]
        new_codes = pd.DataFrame({role: self._positions[role][design.compute_index(role)] for role in roles})
        fitted_codes = pd.DataFrame({role: fitted.compute_index(role) for role in (*roles, "item")}).assign(
            category=fitted.category
        )
        fitted_codes["case"] = fitted.compute_index(fitted.scoring_unit)
        new_codes = new_codes.assign(item=design.compute_index("item"), row=new_codes.index)
        pairs = new_codes.merge(fitted_codes, on=[role for role in (*roles, "item") if role != "rater"])
        if "rater" in fitted.named:
            pairs = pairs[pairs["rater_x"] != pairs["rater_y"]]
        weights = np.ones(len(pairs))
        if Capability.COPIED in self.fit.model.traits:
            weights = fitted.copies.estimate_probabilities()[pairs["case"]] / np.bincount(pairs["row"])[pairs["row"]]
        np.add.at(counts, (pairs["row"], pairs["category"]), weights)
        return counts

    def find_fitted_indices(self, dim: str) -> np.ndarray | None:
        """Return each level's index in the fit, or None if `dim` has the same levels in both designs."""
        design, fitted = self.graph.design, self._source
        if dim in self._positions:
            return self._positions[dim]
        if crossed := split_crossing(dim):
            first, second = (
                codes if (position := self.find_fitted_indices(role)) is None else position[codes]
                for role, codes in design.split_pairs(dim).items()
            )
            width = fitted.count_levels(crossed[1])
            fitted_first, fitted_second = fitted.split_pairs(dim).values()
            position = pd.Index(fitted_first * width + fitted_second).get_indexer(first * width + second)
            position[(first < 0) | (second < 0)] = UNSEEN
            self._positions[dim] = np.where((first == AVERAGE) | (second == AVERAGE), AVERAGE, position)
        elif dim == "rating":
            averaged = (self._positions["rater"] == AVERAGE).all()
            self._positions[dim] = np.full(len(design), AVERAGE if averaged else UNSEEN)
        elif dim == BATCH:
            self._positions[dim] = np.array([UNSEEN])
        elif dim == "step":
            self._positions[dim] = np.maximum(self._positions["occasion"][1:] - 1, UNSEEN)
        elif dim.startswith(GROUPING):
            fitted_levels = self.fit.idata["posterior"].indexes.get(dim, pd.Index([]))
            self._positions[dim] = fitted_levels.get_indexer(design.get_levels(dim))
        return self._positions.get(dim)


def build_average_rater_design(fit: Posterior, subjects: np.ndarray, base: Design) -> Design:
    """Return a row by the average rater for each item and visit of the `subjects` of `base`."""
    n_items = fit.design.count_levels("item")
    scoring_units = np.flatnonzero(np.isin(base.subject_of_scoring_unit, subjects)) if base.over_time else subjects
    unit_index, item = np.divmod(np.arange(scoring_units.size * n_items), n_items)

    def get_covariate(column: str, unit: str) -> pd.Series:
        if unit in ("subject", "visit", "item"):
            return base.covariate(column, unit).iloc[
                {"subject": subjects, "visit": scoring_units}.get(unit, slice(None))
            ]
        return build_placeholder_covariate(fit, column, unit, unit_index.size if unit == "rating" else 1)

    subject, occasion, times = unit_index, 0 * item, None
    if base.over_time:
        subject, occasion = (members[scoring_units][unit_index] for members in base.split_pairs("visit").values())
        subject, times = np.searchsorted(subjects, subject), base.visit_times[scoring_units][unit_index]
    return base.replace_rows(
        get_covariate,
        times,
        subject=(base.get_levels("subject")[subjects], subject),
        item=(base.get_levels("item"), item),
        occasion=(base.get_levels("occasion"), occasion),
    )


def build_placeholder_covariate(fit: Posterior, column: str, unit: str, count: int) -> pd.Series:
    """Return `count` placeholders for `column`: the mean of a numeric rating covariate, or else its first value."""
    values = fit.design.covariate(column, unit)
    placeholder = values.mean() if pd.api.types.is_numeric_dtype(values) and unit == "rating" else values.iloc[0]
    placeholders = pd.Series([placeholder] * count)
    placeholders.attrs[AT_AVERAGE] = unit == "rating"
    return placeholders


def _select_levels(fit: Posterior, name: str, values: np.ndarray, positions: list[np.ndarray | None]) -> np.ndarray:
    """Index each axis of `values` by `positions`, except the first, which is the sample."""
    for axis, position in enumerate(positions, start=1):
        if position is not None and position[0] == AVERAGE:
            values = compute_average_level(fit, name, values, axis).repeat(position.size, axis)
        elif position is not None:
            values = values.take(position, axis)
    return np.asarray(values, dtype=np.float64)
