"""Anchors from an earlier fit: a normal approximation of the joint posterior of the shared parameters."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from ccttools.components.common.anchors import (
    ANCHORED_AVERAGES,
    ANCHORED_ITEM_KEYS,
    Anchors,
    list_item_scales,
    unconstrain_values,
)
from ccttools.components.factors.factors import Factors
from ccttools.components.factors.structure import Structure
from ccttools.components.raters.halo import FOLLOWS_LOADINGS
from ccttools.components.thresholds import GAPS_SHARE_UNIT
from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.design.formula import CODING_PREFIX
from ccttools.graph.capability import Capability
from ccttools.graph.centering import COVARIATE_MEANS
from ccttools.graph.component import Component
from ccttools.graph.entry_keys import list_entry_keys
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior
from ccttools.graph.specification import ModelSpecification, build_validated_design
from ccttools.posterior.anchoring.variables import (
    build_unanchored_graph,
    complete_anchors,
    list_instrument_variables,
    list_links,
    list_variable_keys,
    replace_anchors,
    require_anchorable,
)
from ccttools.posterior.draws import find_draws, get_full_group, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

MAX_DRAWS, MAX_RANK = 4000, 150
MAX_EIGENVALUE_FLOOR = 0.5
COHORT_SETTINGS = ("priors", "known", "over_time")  # of components; they may differ from the earlier fit's
SAME_MODEL_ADVICE = "Fit earlier_fit.model, or use cct.fit(ratings, anchors=earlier_fit)."


def build_anchors_from_fit(model: ModelSpecification, ratings: Ratings, earlier: Posterior) -> Anchors:
    truth = require_anchorable(model, "the model")
    require_anchorable(earlier.model, "the earlier fit")
    _require_same_measurement(model.resolve_settings(build_validated_design(ratings)), earlier.model)
    design = replace(earlier.design, added_levels=dict(get_full_group(earlier.idata).indexes))
    anchors = Anchors(
        scales=list_item_scales(earlier.ratings, design),
        choices=_select_choices(design),
        is_posterior=True,
        caveat=earlier.record.caveat,
    )
    graph = build_unanchored_graph(model, ratings, anchors)
    _require_same_constructs(graph, truth, earlier, design)

    entries, columns = {}, []
    for name, link in list_links(graph).items():
        source = "loading" if name == "free_loading" else name
        if source not in earlier.idata["posterior"]:
            raise ModelError(f"The fit in anchors= has no {name!r}, which this model needs for these ratings.")
        variable = find_draws(earlier.idata, source)
        draws = stack_chains(variable).astype(float)
        draws = unconstrain_values(link, draws[:: -(-len(draws) // MAX_DRAWS)])
        draws, keys = draws.reshape(len(draws), -1), list_entry_keys(design, variable.dims[2:], {})
        # Only the padding of ordered thresholds is not finite.
        is_shared = keys.isin(list_variable_keys(graph, name)) & np.isfinite(draws).all(0)
        entries[name] = keys[is_shared].tolist()
        columns.append(draws[:, is_shared])
    panel_sizes = {key: size for key, size in design.choices.items() if key in {f"levels of {k}" for k in entries}}
    return replace(
        complete_anchors(anchors, graph, truth, entries),
        choices={**anchors.choices, **panel_sizes, ANCHORED_AVERAGES: _compute_averages(graph, earlier)},
        **approximate_draws(np.hstack(columns)),
    )


def approximate_draws(draws: np.ndarray) -> dict[str, Any]:
    """Return the settings of `Anchors` for a normal with the moments of `draws`, which are by draw and entry.

    Sampling error makes the smallest eigenvalues of a correlation matrix too small, so they get a floor.
    """
    mean, sd = draws.mean(0), draws.std(0)
    draw_count, entry_count = draws.shape
    _, singular_values, directions = np.linalg.svd((draws - mean) / np.where(sd > 1e-12, sd, np.inf), False)
    eigenvalues = singular_values[:MAX_RANK] ** 2 / draw_count
    remainder = (singular_values[MAX_RANK:] ** 2).sum() / draw_count / max(entry_count - eigenvalues.size, 1)
    floor = max(remainder, min(entry_count / draw_count, MAX_EIGENVALUE_FLOOR))
    return {
        "mean": tuple(mean.tolist()),
        "sd": tuple(sd.tolist()),
        "directions": tuple(map(tuple, directions[:MAX_RANK].round(6).tolist())),
        "direction_sds": tuple(np.sqrt(np.maximum(eigenvalues, floor)).tolist()),
        "residual_sd": float(np.sqrt(floor)),
    }


def _select_choices(design: Design) -> dict[str, Any]:
    """Return the earlier fit's choices on which the meaning of its instrument's variables depends."""
    cohort_codings = f"{CODING_PREFIX}subject ", f"{CODING_PREFIX}visit "
    choices = {
        key: value
        for key, value in design.choices.items()
        if key in ("residual", GAPS_SHARE_UNIT, FOLLOWS_LOADINGS, COVARIATE_MEANS)
        or (key.startswith((CODING_PREFIX, "centre of ")) and not key.startswith(cohort_codings))
    }
    item_keys = zip(list_entry_keys(design, ["item"], {}), design.choices.get("halo keys", ()), strict=False)
    return choices | {"thin constructs": [], ANCHORED_ITEM_KEYS: dict(item_keys)}


def _require_same_measurement(model: ModelSpecification, earlier: ModelSpecification) -> None:
    """A term that only one model has would change the unit of the latent scale, or the meaning of other terms."""

    def list_settings(component: Component) -> tuple:
        compared = {f.name: getattr(component, f.name) for f in fields(component) if f.name not in COHORT_SETTINGS}
        return type(component).__name__, repr(compared)

    def describe_measurement(model: ModelSpecification) -> dict[str, Any]:
        model, dependence = replace_anchors(model, None), {Capability.COPIED, Capability.RECONCILED}
        return {
            **{name: getattr(model.truth, name) for name in ("identify", "intercepts", "testlets")},
            "residual": getattr(model.truth, "residual", None) == "item",
            **{name: (x := getattr(model, name)) and list_settings(x) for name in ("thresholds", "difficulty")},
            **{name: sorted(map(list_settings, getattr(model, name))) for name in ("raters", "terms")},
            "response": model.response.traits() - dependence,
        }

    settings, earlier_settings = describe_measurement(model), describe_measurement(earlier)
    differences = [name for name, value in settings.items() if value != earlier_settings[name]]
    earlier_priors = earlier.collect_priors()
    for name, prior in replace_anchors(model, None).collect_priors().items():
        if not isinstance(prior, Prior) and earlier_priors.get(name, prior) != prior:
            differences.append(name)
    if differences:
        raise ModelError(
            f"The model differs from that of the fit in anchors= in {format_quoted(differences)}. {SAME_MODEL_ADVICE}"
        )


def _require_same_constructs(graph: Graph, truth: Factors, earlier: Posterior, design: Design) -> None:
    def list_constructs(design: Design) -> dict[str, set[str]]:
        structure, items = Structure.from_factors(None, design), list_entry_keys(design, ["item"], {})
        q_matrix = structure.build_q_matrix(len(items))
        return {item: set(np.array(structure.names)[row].tolist()) for item, row in zip(items, q_matrix, strict=True)}

    constructs, earlier_constructs = list_constructs(graph.design), list_constructs(design)
    if not (shared := [item for item in constructs if item in earlier_constructs]):
        raise ModelError("The ratings share no item with the fit in anchors=, so nothing links their scales.")
    for item in shared:
        if constructs[item] != earlier_constructs[item]:
            raise ModelError(
                f"Item {item!r} measures {format_quoted(sorted(constructs[item]))} here, and "
                f"{format_quoted(sorted(earlier_constructs[item]))} in the fit in anchors=. Pass the same factors=."
            )
    loadings = truth.resolve_loadings(graph.design)
    if truth.identify == "marker" and not loadings.are_all_one:
        assert isinstance(earlier.model.truth, Factors)
        earlier_markers = [
            list(earlier_constructs)[k] for k in earlier.model.truth.resolve_loadings(design).find_marker_items()
        ]
        for marker in (list(constructs)[k] for k in loadings.find_marker_items()):
            if marker not in earlier_markers:
                raise ModelError(
                    f"The marker {marker!r} is not one of the fit in anchors=, which has "
                    f"{format_quoted(earlier_markers)}. Name the same in markers=, or reidentify the earlier fit."
                )


def _compute_averages(graph: Graph, earlier: Posterior) -> dict[str, float]:
    """Return the value of each variable for the earlier fit's average rater, or average level of a further facet."""
    averages = {}
    for name, variable in list_instrument_variables(graph).items():
        if (dims := graph.design.select_averaged_dims(variable.dims)) and name in earlier.idata["posterior"]:
            average = find_draws(earlier.idata, name).mean(["chain", "draw", *dims]).values
            if name not in earlier.design.choices.get(ANCHORED_AVERAGES, {}) and np.ptp(average) > 1e-4:
                raise ModelError(f"anchors= needs {name!r} to have one mean over {dims[0]!r}; make it sum to zero.")
            averages[name] = float(average.mean())
    return averages | earlier.design.choices.get(ANCHORED_AVERAGES, {})
