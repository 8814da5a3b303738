"""A data-generating model from a pilot fit or fixed parameter values, for designs of other sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.api.facades import Fit, Model
from ccttools.components.factors.factors import Factors
from ccttools.components.factors.structure import DEFAULT_CONSTRUCT_NAME, Structure
from ccttools.components.responses.ordinal import Ordinal
from ccttools.components.responses.reconciled import Reconciled
from ccttools.components.terms import RandomEffect
from ccttools.data import Ratings
from ccttools.data.roles import list_further_facets
from ccttools.design.design import Design
from ccttools.graph.graph import Graph
from ccttools.posterior.draws import Samples, get_full_group
from ccttools.simulation.generating_model import Parameters
from ccttools.studies.designs import build_numbered_labels, complete_design, sparse_design
from ccttools.studies.group_means import find_covariate_units
from ccttools.utils.errors import DataError, ModelError

PILOT_DRAWS = 100
SOURCE_COLUMN = "copy_of"  # the column that names the item which a planned item copies


@dataclass(frozen=True, eq=False)
class Population:
    """A model without subject covariates, the `items` of each construct, and the `pilot` study's ratings.

    With several sets of `parameters`, a plan averages over the posterior uncertainty of the pilot fit.
    """

    model: Model
    items: Mapping[str, tuple[str, ...]]
    parameters: list[Parameters]
    pilot: Ratings | None = None

    @classmethod
    def from_source(cls, source: Fit | Model, parameters: Parameters) -> "Population":
        model = source.model if isinstance(source, Fit) else source
        if not isinstance(model, Model) or not isinstance(model.truth, Factors):
            raise ModelError("A plan is about scores, so it takes a fit or a Model whose truth is cct.Factors.")
        if not isinstance(parameters, Mapping | None):
            raise ModelError(f"parameters= must be a dict, not {type(parameters).__name__}.")
        if any(isinstance(term, RandomEffect) and list_further_facets(term.facets) for term in model.terms):
            raise ModelError("Planned designs have no further facets, so the model's terms may not depend on one.")
        truth, fixed_values = model.truth, dict(parameters or {})
        base_truth = replace(truth, effects=None, spread=None, change=None, groups=(), testlets=(), priors={})
        model = model.replace(truth=base_truth.replace_priors(truth.priors), outcomes=())
        if isinstance(
            model.response, Reconciled
        ):  # a plan may have one rater per subject, so ratings are not reconciled
            model = model.replace(response=Ordinal(model.response.link))
        if isinstance(source, Fit):
            design = _build_single_occasion_design(source)
            model = model.replace(raters=[rater.resolve_settings(design) for rater in model.raters])
            structure, labels = (
                Structure.from_factors(None, source.design),
                source.design.get_levels("item").astype(str),
            )
            items = {
                name: tuple(labels[item_indices])
                for name, item_indices in zip(structure.names, structure.items, strict=True)
            }
            return cls(
                model,
                items,
                [draw | fixed_values for draw in _select_population_draws(source, model.build_graph(design))],
                source.ratings,
            )
        if not fixed_values:
            raise ModelError("State the model's parameters=, or give a pilot fit. Priors are too wide to plan with.")
        if not isinstance(truth.factors, dict | None):
            raise ModelError(f"factors={truth.factors!r} takes ratings to read. List each construct's items in a dict.")
        return cls(model, truth.factors or {DEFAULT_CONSTRUCT_NAME: ("item",)}, [fixed_values])

    def build_design(
        self, subjects: int, items: int, raters: int | None, raters_per_subject: int, **scale: Any
    ) -> Ratings:
        """Build a design of the given sizes. `items` is the count per construct."""
        copies = {
            label: item
            for construct_copies in self._map_item_copies(items).values()
            for label, item in construct_copies.items()
        }
        table = self._copy_pilot_covariates("item", list(copies), list(copies.values())).assign(
            **{SOURCE_COLUMN: list(copies.values())}
        )
        if self.pilot is not None and self.pilot.is_continuous:
            scale = {"categories": "continuous"}
        elif self.pilot is not None:
            sizes = dict(zip(self.pilot.labels["item"].astype(str), self.pilot.n_categories.tolist(), strict=True))
            scale = {"categories": {label: sizes[item] for label, item in copies.items()}}
        subject_table = self._copy_pilot_covariates("subject", build_numbered_labels("s", subjects))
        if raters is None:
            if raters_per_subject != 1:
                raise DataError("Give the size of the panel in raters=.")
            return complete_design(subject_table, table, **scale)
        panel = self._copy_pilot_covariates("rater", build_numbered_labels("r", raters))
        return sparse_design(subject_table, table, panel, raters_per_subject=raters_per_subject, **scale)

    def build_factors(self, design: Ratings) -> dict[str, list[str]]:
        source = design.covariate(SOURCE_COLUMN, "item")
        return {
            name: [label for item in members for label in sorted(source.index[source == item])]
            for name, members in self.items.items()
        }

    def build_generator(self, design: Ratings) -> Model:
        assert isinstance(self.model.truth, Factors)
        return self.model.replace(truth=replace(self.model.truth, factors=self.build_factors(design)))

    def expand_parameters(self, design: Ratings) -> list[Parameters]:
        """Return the parameter sets for `design`, with values labelled by item repeated for the item's copies."""
        source = design.covariate(SOURCE_COLUMN, "item")

        def expand_to_copies(value: Any) -> Any:
            if isinstance(value, pd.Series | pd.DataFrame) and source.isin(value.index.astype(str)).all():
                return value.rename(index=str).loc[source].set_axis(source.index)
            if isinstance(value, xr.DataArray) and "item" in value.coords:
                value = value.assign_coords(item=value["item"].astype(str)).sel(item=source.tolist())
                return value.assign_coords(item=source.index.tolist())
            return value

        return [{name: expand_to_copies(value) for name, value in (values or {}).items()} for values in self.parameters]

    def _map_item_copies(self, count: int) -> dict[str, dict[str, str]]:
        """Map `count` labels per construct to their source items, cycling through the items from the marker on."""
        assert isinstance(self.model.truth, Factors)
        copies = {}
        for name, members in self.items.items():
            ordered = list(dict.fromkeys([self.model.truth.markers.get(name, members[0]), *members]))
            repeats = [(ordered[k % len(members)], k // len(members)) for k in range(count)]
            copies[name] = {f"{item} ({n + 1})" if n else item: item for item, n in repeats}
        return copies

    def _copy_pilot_covariates(self, role: str, labels: list[str], sources: list[str] | None = None) -> pd.DataFrame:
        """Give `labels` the covariates of `sources`. The default is the pilot's levels, distinct rows first."""
        units = {} if self.pilot is None else find_covariate_units(self.pilot, None)
        columns = [column for column, unit in units.items() if unit == role]
        if self.pilot is None or not columns:
            return pd.DataFrame(index=labels)
        table = pd.DataFrame({column: self.pilot.covariate(column, role) for column in columns}).rename(index=str)
        if sources is None:
            sources = np.resize(table.index[np.argsort(table.duplicated(), kind="stable")], len(labels)).tolist()
        return table.loc[sources].set_axis(labels)


def _build_single_occasion_design(fit: Fit) -> Design:
    """Return the design of the occasion with the most ratings, with the fit's structure and residual choices."""
    occasion = fit.ratings.codes["occasion"]
    choices = {name: choice for name, choice in fit.design.choices.items() if name in ("structure", "residual")}
    design = Design.from_ratings(fit.ratings.take(occasion == occasion.mode()[0]), choices)
    fit.model.response.read_scale(fit.ratings, design)
    return design


def _select_population_draws(fit: Fit, graph: Graph) -> list[dict[str, xr.DataArray]]:
    """Return posterior draws of the variables in `graph` that new subjects and raters share with the fitted ones."""
    samples, posterior = Samples.from_idata(fit.idata, PILOT_DRAWS), get_full_group(fit.idata)
    names = [
        name
        for name, variable in graph.variables.items()
        if not variable.internal and not any(map(graph.design.has_population, variable.dims))
    ]
    # halo_sd follows from halo_ratio and the pilot's items. The other two follow from SDs that a user may fix.
    names = [name for name in names if name not in ("halo_ratio", "construct_halo_sd", "shift_corr")]
    names += {"log_construct_halo"} & graph.variables.keys()
    selected = posterior.to_dataset()[names].astype(float)
    return [
        dict(selected.sel(chain=chain, draw=draw, drop=True).data_vars)
        for chain, draw in zip(samples.chain, samples.draw, strict=True)
    ]
