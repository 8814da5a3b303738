"""The variables of a model that can be anchored, and the rules that anchors from any source must meet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd
from pymc.distributions.transforms import ZeroSumTransform
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pytensor.graph.traversal import ancestors

from ccttools.components.common.anchors import Anchors
from ccttools.components.factors.factors import Factors
from ccttools.components.factors.structure import Structure
from ccttools.components.thresholds import MaskedOrderedTransform
from ccttools.data import Ratings
from ccttools.design.crossings import select_facet_dims
from ccttools.design.design import GROUPING
from ccttools.graph.entry_keys import KEY_SEPARATOR, list_entry_keys
from ccttools.graph.graph import Graph
from ccttools.graph.specification import ModelSpecification
from ccttools.graph.variable import Kind, Variable
from ccttools.utils.errors import ModelError

# The variables that may set an item's location, and the sign with which each lowers the ratings.
ITEM_LOCATIONS = {"item_intercept": -1.0, "threshold_location": 1.0, "threshold": 1.0, "padded_threshold": 1.0}


def require_anchorable(model: ModelSpecification, description: str) -> Factors:
    """Return the truth of `model`, or raise a ModelError that starts with `description` if it has no fixed scale."""
    truth = model.truth
    if not isinstance(truth, Factors):
        reason = f"has the truth {type(truth).__name__}, and so no scores to link"
    elif truth.exploratory:
        reason = "rotates its constructs; name their items in factors="
    elif truth.marker_threshold:
        reason = "has marker_threshold=True; fit it without that"
    else:
        return truth
    raise ModelError(f"anchors= has no meaning here, because {description} {reason}.")


def replace_anchors[M: ModelSpecification](model: M, anchors: Anchors | None) -> M:
    terms = [term for term in model.terms if not isinstance(term, Anchors)]
    return model.replace(terms=[*terms, anchors], notes=model.notes)


def build_unanchored_graph(model: ModelSpecification, ratings: Ratings, anchors: Anchors) -> Graph:
    """Build the graph with the choices of `anchors`, which has no entries yet."""
    model = replace_anchors(model, anchors)
    return model.build_graph(model.build_design(ratings))


def list_instrument_variables(graph: Graph) -> dict[str, Variable]:
    """Return the variables of items, raters, further facets and thresholds that predictions read."""
    in_use = {*ancestors([term.value for term in graph.terms])}
    return {
        name: variable
        for name, variable in graph.variables.items()
        if variable.used_in_prediction
        and (variable.value in in_use if variable.is_anchorable is None else variable.is_anchorable)
        and not select_facet_dims(variable.dims, "subject")
        and not any(dim.startswith(GROUPING) for dim in variable.dims)
    }


def list_links(graph: Graph) -> dict[str, str]:
    """Return the link of each free variable of the instrument. Correlations and simplices have none."""
    links = {}
    for name, variable in list_instrument_variables(graph).items():
        if variable.value not in graph.model.free_RVs or variable.kind is Kind.CORRELATION_FACTOR:
            continue
        transform = graph.model.rvs_to_transforms[variable.value]
        if isinstance(transform, MaskedOrderedTransform):
            links[name] = "ordered"
        elif transform is None or isinstance(transform, ZeroSumTransform):
            links[name] = "identity"
        elif isinstance(transform, LogOddsTransform):
            links[name] = "logit"
        elif not variable.joint_dims:
            prior = graph.priors.get(variable.prior or "")
            is_positive = variable.kind is Kind.SD or getattr(prior, "is_positive", False)
            links[name] = "log" if is_positive or isinstance(transform, LogTransform) else "identity"
    return links


def complete_anchors(anchors: Anchors, graph: Graph, truth: Factors, entries: Mapping[str, Sequence[str]]) -> Anchors:
    """Return `anchors` with `entries` and what follows from them. Raise unless they link every construct."""
    design, links = graph.design, list_links(graph)
    candidates = {
        "item": ITEM_LOCATIONS,
        **{facet: {f"{facet}_shift": 1.0, f"{facet}_shift_own": 1.0} for facet in ("rater", *design.further_facets)},
    }
    locations, levels = {}, {}
    for facet, signs in candidates.items():
        for name in (name for name in signs if name in links and graph.variables[name].dims[:1] == (facet,)):
            labels = tuple(dict.fromkeys(key.split(KEY_SEPARATOR)[0] for key in entries.get(name, ())))
            if facet == "item":
                _require_item_per_construct(graph, labels, name.removeprefix("padded_").removesuffix("_location"))
            if labels:
                locations[facet], levels[facet] = (name, signs[name]), labels
            break
    if truth.identify != "marker" and "free_loading" in links:
        loadings = [key.split(KEY_SEPARATOR)[0] for key in entries.get("free_loading", ())]
        _require_item_per_construct(graph, loadings, "loading")
    return replace(
        anchors,
        entries={name: tuple(keys) for name, keys in entries.items()},
        links={name: links[name] for name in entries},
        locations=locations,
        levels=levels,
        estimates_cohort_sd=truth.identify != "marker",
    )


def list_variable_keys(graph: Graph, name: str) -> pd.Index:
    return list_entry_keys(graph.design, graph.variables[name].dims, graph.label_aliases)


def _require_item_per_construct(graph: Graph, anchored_items: Sequence[str], parameter: str) -> None:
    structure = Structure.from_factors(None, graph.design)
    is_anchored = list_entry_keys(graph.design, ["item"], {}).isin(anchored_items)
    for construct, items in zip(structure.names, structure.items, strict=True):
        if not is_anchored[items].any():
            raise ModelError(
                f"anchors= has no {parameter} for any item of construct {construct!r}, so nothing links its scale."
            )
