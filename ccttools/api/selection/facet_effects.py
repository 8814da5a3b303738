"""Selects the effects of further facets for the default model."""

from collections.abc import Iterator

from ccttools.components.terms import RandomEffect
from ccttools.design.design import Design
from ccttools.graph.capability import Capability


def propose_facet_effects(design: Design, traits: frozenset[str]) -> Iterator[tuple[RandomEffect, str | None]]:
    """Yield each facet's effect and its interactions with subject, item and rater, with any reason to omit it."""
    roles = [role for role in ("subject", "item", "rater") if design.count_levels(role) > 1]
    # The partitions of the ratings that other terms have an effect for, by their description.
    partitions = {role: [role] for role in roles}
    partitions |= {"visit": ["visit"]} if design.over_time else {}
    partitions |= {f"{role} by item": [role, "item"] for role in roles if role != "item"}
    candidates = [RandomEffect(facet) for facet in design.further_facets]
    candidates += [
        RandomEffect([role, facet])
        for facet in design.further_facets
        for role in roles
        if design.count_levels(facet) > 1
    ]
    for effect in candidates:
        reason = effect.obstacle(design, traits) or _find_confounding(effect, design, traits, partitions)
        if reason is None:
            partitions[" by ".join(effect.facets)] = [effect.dim]
        yield effect, reason


def _find_confounding(
    effect: RandomEffect, design: Design, traits: frozenset[str], partitions: dict[str, list[str]]
) -> str | None:
    for description, dims in partitions.items():
        if design.is_confounded([effect.dim], dims):
            return f"confounded with the {description} effects"
    # Items and occasions have unpooled levels, which absorb the effect of any group of them.
    for role in ("item", "occasion") if Capability.LOADINGS in traits else ():
        if design.is_nested([role], [effect.dim]):
            return f"each {role} has one level of {effect.dim!r}"
    return None
