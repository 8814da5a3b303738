"""Serializes models as JSON, with a name and settings per component. Nothing is imported or run by name."""

from collections.abc import Iterable, Mapping
from dataclasses import field, fields
from typing import Any, ClassVar

import numpy as np

from ccttools.components.common.anchors import Anchors
from ccttools.components.common.difficulty import Difficulty
from ccttools.components.factors.factors import Factors
from ccttools.components.judges.judges import Judges
from ccttools.components.longitudinal.change_kinds import CHANGE_KINDS
from ccttools.components.outcomes.outcome import Outcome
from ccttools.components.raters.confusion import Confusion
from ccttools.components.raters.construct_bias import ConstructBias
from ccttools.components.raters.halo import Halo
from ccttools.components.raters.informants import Guessing, Knowledge
from ccttools.components.raters.raters import Competence, GroupBias, ItemBias, OptionalShift, Scale, Shift
from ccttools.components.responses.continuous import Continuous
from ccttools.components.responses.copied import Copied
from ccttools.components.responses.known_ratings import KnownRatings
from ccttools.components.responses.nominal import Condorcet, Nominal
from ccttools.components.responses.ordinal import Ordinal
from ccttools.components.responses.partial_credit import PartialCredit
from ccttools.components.responses.reconciled import Reconciled
from ccttools.components.terms import FacetShifts, FixedEffect, RandomEffect
from ccttools.components.thresholds import FixedThresholds, ItemThresholds, RaterThresholds, SharedThresholds
from ccttools.components.truth.classes import Classes
from ccttools.components.truth.independent import Independent
from ccttools.components.truth.network import Network
from ccttools.graph.component import Component, RaterEffect, Thresholds, Truth
from ccttools.graph.graph import Graph
from ccttools.graph.labelled_values import LabelledValues
from ccttools.graph.priors import Prior
from ccttools.graph.response import Response
from ccttools.graph.specification import ModelSpecification
from ccttools.utils.errors import ModelError

BUILT_IN: tuple[type[Component], ...] = (
    *(Independent, Factors, Network, FixedThresholds, SharedThresholds, ItemThresholds, RaterThresholds),
    *CHANGE_KINDS.values(),
    *(Shift, Scale, Competence, Halo, ItemBias, ConstructBias, GroupBias, Difficulty, Ordinal, Reconciled, Copied),
    *(RandomEffect, FixedEffect, FacetShifts, Anchors, KnownRatings, Judges),
    *(Classes, Knowledge, Guessing, Confusion, Continuous, Condorcet, Nominal, PartialCredit, OptionalShift),
    Outcome,
)


class Unavailable(Truth, Thresholds, RaterEffect, Response):
    """Placeholder for a user-defined component whose class was not passed to `load`."""

    saved: Mapping[str, Any] = field(default_factory=dict)
    suits: ClassVar[tuple[str, ...]] = ("ordinal", "continuous", "nominal", "condorcet")

    def traits(self) -> set[str]:
        return set(self.saved["traits"])

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [f"{self.saved['name']}, a user's component that is not loaded"]

    def find_incompatibility(self, component: Component) -> None:
        """Accept every component, as the saved response did."""

    def build(self, graph: Graph) -> None:
        name = self.saved["name"]
        raise ModelError(f"This needs the model's own component {name}: use cct.load(path, components=[{name}]).")


def is_built_in(model: ModelSpecification) -> bool:
    return all(type(component) in BUILT_IN for component in model.components)


def serialize_model(model: ModelSpecification) -> dict[str, Any]:
    return {
        "truth": _serialize_component(model.truth),
        "thresholds": model.thresholds and _serialize_component(model.thresholds),
        "raters": [_serialize_component(rater) for rater in model.raters],
        "terms": [_serialize_component(term) for term in model.terms],
        "difficulty": model.difficulty and _serialize_component(model.difficulty),
        "response": _serialize_component(model.response),
        "outcomes": [_serialize_component(outcome) for outcome in model.outcomes],
        "notes": list(model.notes),
    }


def deserialize_model(
    saved: Mapping[str, Any], components: Iterable[type[Component]], model_class: type[ModelSpecification]
) -> ModelSpecification:
    classes = {(True, component_class.__name__): component_class for component_class in BUILT_IN}
    classes |= {(False, component_class.__name__): component_class for component_class in components}

    def restore_setting(value: Any) -> Any:
        return (
            restore_component(value["component"])
            if isinstance(value, dict) and "component" in value
            else _decode_setting(value)
        )

    def restore_component(entry: Mapping[str, Any]) -> Any:
        if (component_class := classes.get((entry["built_in"], entry["name"]))) is None:
            return Unavailable(entry)
        component = component_class(**{name: restore_setting(value) for name, value in entry["settings"].items()})
        # The fit keeps the priors that it had, even if the defaults have changed since.
        changed = {
            k: v
            for k, v in _decode_setting(entry["default_priors"]).items()
            if component.get_default_priors().get(k) != v
        }
        return component.replace_priors({**changed, **component.priors})

    return model_class(
        restore_component(saved["truth"]),
        saved["thresholds"] and restore_component(saved["thresholds"]),
        [restore_component(rater) for rater in saved["raters"]],
        saved["difficulty"] and restore_component(saved["difficulty"]),
        restore_component(saved["response"]),
        notes=saved["notes"],
        terms=[restore_component(term) for term in saved.get("terms", ())],
        outcomes=[restore_component(outcome) for outcome in saved.get("outcomes", ())],
    )


def _serialize_component(component: Component) -> Mapping[str, Any]:
    if isinstance(component, Unavailable):
        return component.saved
    name = type(component).__name__
    settings = {f.name: getattr(component, f.name) for f in fields(component) if f.init}
    return {
        "name": name,
        "built_in": type(component) in BUILT_IN,
        "settings": {key: _encode_setting(value, f"{name}.{key}") for key, value in settings.items()},
        "default_priors": _encode_setting(component.get_default_priors(), name),
        "traits": sorted(component.traits()),
    }


def _encode_setting(value: Any, setting_name: str) -> Any:
    """Return `value` as JSON. Every container is tagged, so that a dict is never decoded as a prior."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, Prior):
        parameters = {k: v.to_dict() if isinstance(v, LabelledValues) else v for k, v in value.parameters}
        return {"prior": [value.family, parameters]}
    if isinstance(value, Component):
        return {"component": _serialize_component(value)}
    if isinstance(value, Mapping):
        return {
            "dict": [[_encode_setting(k, setting_name), _encode_setting(v, setting_name)] for k, v in value.items()]
        }
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_encode_setting(v, setting_name) for v in value]}
    raise ModelError(
        f"Cannot save {setting_name}, a {type(value).__name__}. Settings may be numbers, text, lists, dicts and priors."
    )


def _decode_setting(value: Any) -> Any:
    match value:
        case {"prior": [family, parameters]}:
            return Prior(family, **parameters)
        case {"dict": pairs}:
            return {_decode_setting(k): _decode_setting(v) for k, v in pairs}
        case {"list": entries}:
            return [_decode_setting(v) for v in entries]
        case {"tuple": entries}:
            return tuple(_decode_setting(v) for v in entries)
    return value
