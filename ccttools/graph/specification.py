"""An immutable description of a model, in terms of slots and independent of the concrete components."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import Any, Self

import pytensor

from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.centering import COVARIATE_MEANS, center_rater_slopes
from ccttools.graph.component import Component, RaterEffect, Thresholds, Truth, build_unknown_prior_error
from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import Likelihood
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.ratings_likelihood import create_ratings_likelihood
from ccttools.graph.response import OBSERVED, Response
from ccttools.graph.shapes import declare_term_shape, validate_shapes
from ccttools.graph.terms import DeclaredShape
from ccttools.utils.errors import DataError, IdentifiabilityError, ModelError
from ccttools.utils.formatting import PreformattedRepr

SEQUENCE_SLOTS = ("raters", "terms", "outcomes")


@dataclass(frozen=True, repr=False)
class ModelSpecification(PreformattedRepr):
    """Components in slots, and the graph that they build. `Model` adds defaults, fitting and simulation."""

    truth: Truth
    thresholds: Thresholds | None
    raters: Sequence[RaterEffect]
    difficulty: Component | None
    response: Response
    priors: InitVar[Mapping[str, PriorOrValue] | None] = None
    notes: Sequence[str] = field(default=(), compare=False)
    terms: Sequence[Component] = field(default=(), kw_only=True)
    outcomes: Sequence[Component] = field(default=(), kw_only=True)

    def __post_init__(self, priors: Mapping[str, PriorOrValue] | None) -> None:
        for slot in SEQUENCE_SLOTS:
            entries = getattr(self, slot)
            entries = entries if isinstance(entries, Sequence) and not isinstance(entries, str) else [entries or None]
            object.__setattr__(self, slot, tuple(entry for entry in entries if entry is not None))
        object.__setattr__(self, "notes", tuple(self.notes))
        slot_types = {"truth": Truth, "thresholds": Thresholds, "raters": RaterEffect, "response": Response}
        for slot, component in self._list_slots():
            # The placeholder of a component that is not loaded is a Truth, Thresholds and RaterEffect at once.
            has_own_slot = isinstance(component, Truth | Thresholds | Response) and not isinstance(
                component, RaterEffect
            )
            if not isinstance(component, slot_types.get(slot, Component)) or (slot == "terms" and has_own_slot):
                hint = f" Write {component.__name__}()." if isinstance(component, type) else ""
                raise ModelError(f"{component!r} does not fit the {slot} slot.{hint}")
            if (slot == "outcomes") != (Capability.OUTCOME in component.traits()):
                raise ModelError(
                    f"{component!r} does not fit the {slot} slot. An Outcome, and only that, goes in outcomes=."
                )
        if self.thresholds is None and self.response.requires_thresholds:
            raise ModelError(f"The {type(self.response).__name__} response needs a component in the thresholds slot.")
        for slot, component in self._list_slots():
            if reason := self.response.find_incompatibility(component):
                raise ModelError(f"{reason}; {'pass thresholds=None' if slot == 'thresholds' else 'change one'}.")
        prior_names = [name for component in self.components for name in component.get_default_priors()]
        if duplicates := sorted({name for name in prior_names if prior_names.count(name) > 1}):
            raise ModelError(f"Two components both define {', '.join(map(repr, duplicates))}.")
        for name in priors or {}:
            if name not in prior_names:
                raise build_unknown_prior_error(name, "This model", prior_names)
        for slot in ("truth", "thresholds", "difficulty", "response"):
            if component := getattr(self, slot):
                object.__setattr__(self, slot, component.replace_priors(priors or {}))
        for slot in SEQUENCE_SLOTS:
            object.__setattr__(self, slot, tuple(part.replace_priors(priors or {}) for part in getattr(self, slot)))
        for component in self.components:
            for name in component.find_unused_priors(self.traits) & set(component.priors):
                raise ModelError(
                    f"The prior for {name!r} has no part in this model; print the model to see its priors."
                )

    @property
    def components(self) -> list[Component]:
        """The components of all slots, in build order."""
        return [component for _, component in self._list_slots()]

    @cached_property
    def traits(self) -> frozenset[str]:
        """The union of the components' traits, such as "halo"."""
        return frozenset(trait for component in self.components for trait in component.traits())

    def collect_priors(self) -> dict[str, PriorOrValue]:
        """Return every prior by name, including the defaults."""
        return {name: prior for part in self.components for name, prior in part.collect_priors().items()}

    def replace(self, **changes: Any) -> Self:
        """Return a copy of the model with other components or priors.

        Parameters
        ----------
        **changes
            New values for `truth`, `thresholds`, `raters`, `terms`, `difficulty`, `response`, `outcomes` or `priors`.

        Returns
        -------
        Model
            The modified copy. It does not inherit `notes`.

        Examples
        --------
        >>> with_halo = model.replace(raters=[cct.Shift(), cct.Halo()])
        """
        return dataclasses.replace(self, **{"notes": (), **changes})

    def build_design(self, ratings: Ratings) -> Design:
        """Build the design of `ratings`, and raise a ModelError unless it identifies every component."""
        design = build_validated_design(ratings)
        design.choices[COVARIATE_MEANS] = {}
        self.read_scales(ratings, design)
        if design.over_time and Capability.OCCASIONS not in self.traits:
            raise ModelError(
                f"These ratings cover several occasions, and {type(self.truth).__name__} does not describe change. "
                "Fit one occasion, or name both columns in subject= to treat each subject and occasion separately."
            )
        for component in self.resolve_settings(design).components:
            reason = component.obstacle(design, self.traits)
            if reason and not (component.is_identified_by_anchors and Capability.ANCHORED_POSTERIOR in self.traits):
                raise IdentifiabilityError(
                    f"{type(component).__name__} cannot be fitted to these ratings: {reason.rstrip('.')}."
                )
        return design

    def read_scales(self, ratings: Ratings, design: Design) -> None:
        """Call each component's `read_scale`, starting with the response, which rejects other kinds of scale."""
        for component in sorted(self.components, key=lambda component: component is not self.response):
            component.read_scale(ratings, design)

    def resolve_settings(self, design: Design) -> Self:
        """Return the model with the settings that depend on `design`, such as the kind of change, resolved."""
        for slot in SEQUENCE_SLOTS:
            selected = tuple(part for entry in getattr(self, slot) for part in entry.select_components(design))
            if selected != getattr(self, slot):
                return self.replace(notes=self.notes, **{slot: selected}).resolve_settings(design)
        if not design.over_time:
            return self
        resolved = {slot: [part.resolve_settings(design) for part in getattr(self, slot)] for slot in SEQUENCE_SLOTS}
        return self.replace(truth=self.truth.resolve_settings(design), notes=self.notes, **resolved)

    def build_graph(self, design: Design, population: bool = False, with_outcomes: bool = True) -> Graph:
        """Build the graph for `design`. With `population`, it describes levels that were not fitted.

        Without `with_outcomes`, the design needs none of the outcomes' covariates.
        """
        model = self.resolve_settings(design)
        graph = Graph(design, model.collect_priors(), model.traits, population)
        # PyTensor would record a traceback per node, which is a sixth of the time. The kernels need float64.
        with graph.model, pytensor.config.change_flags(traceback__limit=0, floatX="float64"):
            for component in model.components:
                component.prepare_graph(graph)
            for component in model.components:
                if with_outcomes or Capability.OUTCOME not in component.traits():
                    add_component(graph, component)
        for variable in (*graph.model.observed_RVs, *graph.model.potentials):
            graph.likelihoods.setdefault(variable.name, Likelihood(variable.name, graph.model))
        return graph

    def __repr__(self) -> str:
        lines = ["Model", *(f"  {line}" for line in self.response.equation)]
        for slot, component in self._list_slots():
            lines += ["", f"{slot}: {type(component).__name__}"]
            lines += [f"  {line}" for line in component.describe(self.traits)]
            for name, prior in component.collect_priors().items():
                if name not in component.find_unused_priors(self.traits):
                    lines.append(f"  {name} {'~' if isinstance(prior, Prior) else '='} {prior!r}")
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes])

    def _list_slots(self) -> list[tuple[str, Component]]:
        return [
            ("truth", self.truth),
            *([("thresholds", self.thresholds)] if self.thresholds is not None else []),
            *(("raters", rater) for rater in self.raters),
            *(("terms", term) for term in self.terms),
            *([("difficulty", self.difficulty)] if self.difficulty else []),
            ("response", self.response),
            *(("outcomes", outcome) for outcome in self.outcomes),
        ]


def build_validated_design(ratings: Ratings) -> Design:
    if not isinstance(ratings, Ratings):
        raise DataError(f"Expected Ratings, not {type(ratings).__name__}; see cct.Ratings.from_long and from_wide.")
    return Design.from_ratings(ratings)


def add_component(graph: Graph, component: Component) -> None:
    """Build `component`, and validate the shapes of what it adds if it is user-defined."""
    variable_count, term_count, graph.lookup_shapes = len(graph.variables), len(graph.terms), []
    built = component.build(graph) or ()
    for term in built if isinstance(built, Sequence) else [built]:
        graph.terms.append(center_rater_slopes(graph, term) if component.is_user_defined else term)
    if isinstance(component, Truth) and len(graph.terms) > term_count:
        graph.terms[term_count] = dataclasses.replace(graph.terms[term_count], is_truth=True)
    if isinstance(component, Response) and graph.design.category is not None:
        graph.likelihoods[OBSERVED] = likelihood = create_ratings_likelihood(graph, component)
        if OBSERVED not in graph.model.named_vars:  # a subclass may add it in `build`
            likelihood.add_variable()
    if not component.is_user_defined:
        return
    added = dict(list(graph.variables.items())[variable_count:])
    graph.user_variables += added
    graph.has_user_components = True
    declared = [DeclaredShape(f"variable {name!r}", v.value, v.dims) for name, v in added.items()]
    declared += [*graph.lookup_shapes, *(declare_term_shape(term, graph.design) for term in graph.terms[term_count:])]
    validate_shapes(graph, type(component).__name__, declared)
