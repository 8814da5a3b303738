"""Transforms a fit to another identification, without resampling."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ccttools.components.alignment import describe_non_invariance, transform_user_variables
from ccttools.components.factors.factors import Factors
from ccttools.components.factors.reparameterization import change_unit, move_origin
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph
from ccttools.graph.labelling import build_labelled_dataset
from ccttools.graph.specification import ModelSpecification
from ccttools.inference.convergence import assess_convergence
from ccttools.posterior.arviz_layout import Groups, build_tree, get_groups
from ccttools.posterior.draws import THINNED_GROUP, get_full_group
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError

REEXPRESSED_NOTE_PREFIX = "Re-expressed"


def reidentify_posterior(
    fit: Posterior, identify: str, markers: Mapping[str, Any], marker_threshold: bool
) -> Posterior:
    fit.require_subjects()
    fitted_truth = fit.model.truth
    if not isinstance(fitted_truth, Factors):
        raise ModelError("Only a model with constructs has an identification to change.")
    if Capability.ANCHORED in fit.model.traits:
        raise ModelError("Anchors identify this fit. Reidentify the earlier fit, and anchor to the result.")
    priors = {name: prior for name, prior in fitted_truth.priors.items() if name not in ("loading", "construct_sd")}
    truth = replace(fitted_truth, identify=identify, markers=markers, marker_threshold=marker_threshold, priors=priors)
    model = fit.model.replace(truth=truth, notes=fit.model.notes)
    design = Design.from_ratings(fit.ratings, fit.record.choices)
    if reason := truth.obstacle(design, model.traits):
        raise ModelError(f"This fit cannot be re-expressed so: {reason}.")
    graph = model.build_graph(design)
    design, loadings = graph.design, truth.resolve_loadings(graph.design)
    if any(len(loadings.structure.items[k]) == 1 for k in loadings.find_small_constructs()):
        raise ModelError("A construct whose only loading is fixed has no other identification.")

    draws = {name: variable.values.copy() for name, variable in get_full_group(fit.idata).data_vars.items()}
    construct_shape = draws["loading"][:, :, 0].shape
    draws.setdefault("construct_mean", np.zeros(construct_shape))
    draws.setdefault("construct_sd", np.ones(construct_shape))
    draws["free_loading"] = np.empty((*construct_shape[:2], loadings.build_layout().start.size))
    move_origin(draws, -draws["construct_mean"], design)
    if identify == "marker":
        change_unit(
            draws, draws["loading"][:, :, loadings.find_marker_items(), np.arange(construct_shape[2])], loadings
        )
    else:
        change_unit(draws, loadings.compute_sign_flips(draws) / draws["construct_sd"], loadings)
    if identify == "positive" and (draws["free_loading"] <= 0).any():
        raise ModelError("Some loadings may be negative in this fit; fit it again with identify='positive'.")
    truth.align(draws, design)

    kept = {name: values for name, values in draws.items() if name in graph.variables}
    groups = {name: group for name, group in get_groups(fit.idata).items() if name not in ("prior", "log_prior")}
    if graph.has_user_components:
        _reidentify_user_variables(fit, model, graph, kept, groups)
    groups["posterior"] = build_labelled_dataset(graph, kept, ("chain", "draw"))
    stale_notes = set(
        fitted_truth.remarks({name: v.values for name, v in get_full_group(fit.idata).data_vars.items()}, design)
    )
    notes = [
        note for note in fit.record.notes if note not in stale_notes and not note.startswith(REEXPRESSED_NOTE_PREFIX)
    ]
    notes += [
        *truth.remarks(kept, design),
        f"{REEXPRESSED_NOTE_PREFIX} with identify={identify!r}; the priors are those of the fit.",
    ]
    if convergence := fit.record.convergence:
        convergence = assess_convergence(
            {name: kept[name] for name in graph.monitored},
            convergence.divergences,
            statistics={
                name: values.values for name, values in get_full_group(fit.idata, "sample_stats").data_vars.items()
            },
            discarded_divergences=convergence.discarded_divergences,
        )
    record = replace(
        fit.record,
        notes=notes,
        internal=[name for name, variable in graph.variables.items() if variable.internal],
        convergence=convergence,
    )
    return Posterior(model, fit.ratings, build_tree(groups, fit.ratings), record, all_ratings=fit.all_ratings)


def _reidentify_user_variables(
    fit: Posterior, model: ModelSpecification, graph: Graph, draws: Draws, groups: Groups
) -> None:
    """Transform the user-defined variables in `draws` in place, and replace the thinned ones in `groups`."""
    original = {
        str(k): v.values for name in groups.keys() & {"posterior", THINNED_GROUP} for k, v in groups[name].items()
    }
    if THINNED_GROUP in groups:
        groups[THINNED_GROUP] = groups[THINNED_GROUP].copy(deep=True)
        draws = draws | {str(name): variable.values for name, variable in groups[THINNED_GROUP].items()}
    source = fit.model.build_graph(Design.from_ratings(fit.ratings, fit.record.choices)), original
    if not transform_user_variables(model, source, (graph, draws), is_symmetry=False):
        raise ModelError(f"{describe_non_invariance(model)} Fit the model again with the other identification.")
