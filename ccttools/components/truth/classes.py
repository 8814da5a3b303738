"""Truths that are one of several unordered classes: an answer key."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.class_axes import add_class_dims, build_class_mask, convert_contrasts_to_logits
from ccttools.components.cultures.mixture import CulturalTruth
from ccttools.components.truth.appearance import Appearances, choose_grid_steps
from ccttools.components.truth.known_answers import normalize_known_answers, resolve_known_classes
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.graph.marginalization import (
    add_latent_block,
)
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.utils.errors import ModelError

LOG_ZERO = -1e30  # a finite log-probability, because -inf would make the gradient NaN
LOG_ODDS_PER_VOTE = 3.0  # biases the variational initialization toward the majority class


class Classes(CulturalTruth):
    """One true class for each item, or for each subject (or visit) and item. The classes are summed out.

    Parameters
    ----------
    cultures : int, default 1
        The number of rater cultures. With several, each culture's truth is a probability for each class.
    known : dict or Series, optional
        True answers, keyed by item; by subject if there is one item; otherwise by `(subject, item)`. With
        occasions, the occasion follows the subject. Requires `cultures=1`.
    shared_errors : bool, default False
        Whether a proportion of an item's raters may perceive a second class, so that their errors are correlated.
        Requires `cultures=1`.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The printed model lists the
        names, such as `prevalence_weight` and `ambiguity`.

    Examples
    --------
    >>> truth = cct.Classes(known={"q1": "cat"})
    >>> model = cct.Model(truth, None, [cct.Confusion()], response=cct.Nominal())
    """

    known: Any = field(default_factory=dict)
    shared_errors: bool = False
    suits: ClassVar[tuple[str, ...]] = ("nominal", "condorcet")

    def __post_init__(self) -> None:
        object.__setattr__(self, "known", normalize_known_answers(self.known))
        super().__post_init__()
        if self.known and self.cultures > 1:
            raise ModelError("known= needs cultures=1: one answer has no meaning where each culture has its own.")
        if self.shared_errors and self.cultures > 1:
            raise ModelError("shared_errors=True needs cultures=1: it is not identifiable if truths are proportions.")

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        if self.cultures > 1:
            return {"truth_sd": 3.0, **self.get_culture_priors()}
        ambiguity = {"ambiguity": Prior("HalfNormal", sigma=0.2)} if self.shared_errors else {}
        return {"prevalence_weight": 3.0, **ambiguity}

    def traits(self) -> set[str]:
        return super().traits() | {Capability.CLASSES}

    def describe(self, traits: frozenset[str]) -> list[str]:
        if self.cultures > 1:
            truth_line = "truth[subject, item, culture] = softmax(Normal(0, truth_sd)), a probability for each class"
            return [truth_line, *super().describe(traits)]
        return [
            "the true class of each subject and item is drawn from prevalence, and summed out",
            "prevalence ~ Dirichlet(prevalence_weight), for each item if there are several subjects",
            *["a proportion of an item's raters, which grows with ambiguity, perceive a second class"]
            * self.shared_errors,
            *[f"{len(self.known)} of them are known"] * bool(self.known),
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        resolve_known_classes(self.known, design, strict=True)
        if self.shared_errors and choose_grid_steps(design) is None:
            return (
                f"shared errors among {design.scales[-1]} classes in {len(design):,} ratings cost too much to sum out"
            )
        return super().obstacle(design, traits)

    def get_culture_axes(self) -> dict[str, int]:
        return {"truth": -2, "truth_contrast": -2}

    def build(self, graph: Graph) -> Term:
        design, dims = graph.design, self.resolve_truth_dims(graph)
        add_class_dims(graph)
        cell, item_count = design.qualify_name("cell"), design.count_levels("item")
        unit, item = (0, np.arange(item_count)) if dims == ("item",) else design.split_pairs(cell).values()
        if self.cultures > 1:
            return self._build_culture_term(graph, dims, item)
        known = resolve_known_classes(self.known, design, strict=False)
        possible = build_class_mask(design)[item]
        if known:
            cell_index = pd.Index(unit * item_count + item).get_indexer(list(known))
            possible[cell_index[cell_index >= 0]] = np.eye(possible.shape[1])[list(known.values())][cell_index >= 0]
        log_prevalence = _build_log_prevalence(graph, dims, item)
        log_prior = log_prevalence + graph.data("ruled_out", LOG_ZERO * ~possible.T)
        propose_classes = partial(_propose_from_votes, design, dims)
        if self.shared_errors:
            steps = design.choose("ambiguity steps", lambda: choose_grid_steps(design))
            assert steps is not None
            appearances = Appearances(design.count_levels("true_class"), steps)
            prevalence = pt.exp(log_prevalence) * graph.data("unit_has_class", 1.0 * build_class_mask(design)[item].T)
            classes = appearances.add_block(graph, dims, log_prior, prevalence, propose_classes)
        else:
            classes = add_latent_block(graph, "truth", (*dims, "true_class"), log_prior, propose_classes).one_hot_class
        return Term("class", classes, "item" if dims == ("item",) else cell)

    def _build_culture_term(self, graph: Graph, dims: tuple[str, ...], item: np.ndarray) -> Term:
        sd = graph.parameter("truth_sd", positive=True)
        contrasts = graph.varying("truth_contrast", (*dims, "culture", "contrast"), sd, internal=True)
        ruled_out = LOG_ZERO * ~build_class_mask(graph.design)[item]
        shape = (*(graph.design.count_levels(dim) for dim in dims), 1, -1)
        logits = convert_contrasts_to_logits(graph, contrasts) + pt.specify_broadcastable(
            graph.data("ruled_out", ruled_out.reshape(shape)), len(dims)
        )
        truth = graph.report("truth", pt.special.softmax(logits, axis=-1), (*dims, "culture", "true_class"))
        by_culture = truth.reshape((-1, truth.shape[-2], truth.shape[-1])).transpose(1, 0, 2)
        return self.build_mixture_term(graph, "class", by_culture, dims)


def _build_log_prevalence(graph: Graph, dims: tuple[str, ...], item: np.ndarray) -> TensorVariable:
    """Return the log prevalence by class and unit, or with one column for all units."""
    design = graph.design
    per_item = dims != ("item",) and design.count_levels("item") > 1
    axes = ("item", "true_class") if per_item else ("true_class",)
    weight = graph.parameter("prevalence_weight", positive=True, internal=True)
    weights = pt.full([graph.model.dim_lengths[dim] for dim in graph.register_dims(axes)], weight)
    shape = tuple(design.count_levels(dim) - (dim == "true_class") for dim in axes)
    ragged = design.scales.size > 1
    name = "padded_prevalence" if ragged else "prevalence"
    prevalence = graph.draw(name, pm.Dirichlet, axes, internal=ragged, free_shape=shape, a=weights)
    if ragged:
        kept = prevalence * graph.data("real_class", build_class_mask(design))
        total = kept.sum(1, keepdims=True)
        graph.report("prevalence", kept / total, ("item", "true_class"))
        prevalence = prevalence / total
    log = pt.log(prevalence)
    return log[:, None] if log.ndim == 1 else log[graph.data("item_of_truth", item)].T


def _propose_from_votes(design: Design, dims: tuple[str, ...], rng: np.random.Generator) -> list[np.ndarray]:
    """Return one initialization from the vote counts, which ties each class to the answer with its label."""
    assert design.category is not None
    votes = np.zeros((design.count_levels("true_class"), design.count_levels(*dims)))
    np.add.at(votes, (design.category, design.compute_index(*dims)), LOG_ODDS_PER_VOTE)
    return [votes - votes.max(0)]
