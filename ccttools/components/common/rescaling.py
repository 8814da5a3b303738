"""Declarations of the variables that change when constructs change their unit, sign or origin."""

from collections.abc import Iterator

from ccttools.design.design import Design
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph

# A key of `Design.choices`, because `align` receives a design and no graph.
RESCALING = "rescaling"


def declare_rescaling(graph: Graph, *names: str, in_score_units: bool = False, per_score_unit: bool = False) -> None:
    """Record that the variables `names` change sign with the constructs.

    With `in_score_units` they also change their unit like scores, and with `per_score_unit` like loadings.
    """
    rules: dict[str, dict] = graph.design.choose(RESCALING, dict)
    for name in names:
        axes = [axis for axis, dim in enumerate(graph.variables[name].dims) if dim in ("construct", "other_construct")]
        rules[name] = {"axes": axes, "in_score_units": in_score_units}
        if per_score_unit:
            rules[name]["per_score_unit"] = True


def declare_origin(graph: Graph, *names: str) -> None:
    """Record that the variables `names` change their origin with the scores, as well as their unit and sign."""
    declare_rescaling(graph, *names, in_score_units=True)
    for name in names:
        graph.design.choices[RESCALING][name]["has_origin"] = True


def iterate_rescaled(draws: Draws, design: Design) -> Iterator[tuple[str, list[int], int]]:
    """Yield each declared variable in `draws`: its name, its construct axes, and the power of the scores' unit."""
    for name, rule in design.choices[RESCALING].items():
        if name in draws:
            power = -1 if rule.get("per_score_unit") else int(rule["in_score_units"])
            yield name, [2 + axis for axis in rule["axes"]], power
