"""The difficulty slot: multipliers of the noise scale by item or cell."""

from collections.abc import Mapping
from typing import ClassVar

from ccttools.components.common import multipliers
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.utils.errors import require_choice


class Difficulty(Component):
    """A multiplier of the noise scale for each item, or for each subject and item.

    Parameters
    ----------
    per : {"item", "cell"}, default "item"
        The unit that has a difficulty. A cell is one subject and item.
    family : {"lognormal", "gamma"}, default "lognormal"
        The distribution of the multipliers: log-normal with geometric mean 1, or Gamma with mean 1.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is
        `difficulty_sd`.

    Examples
    --------
    >>> model = cct.grm().replace(difficulty=cct.Difficulty(per="cell"))
    """

    per: str = "item"
    family: str = "lognormal"
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {"difficulty_sd": Prior("HalfNormal", sigma=0.5)}
    suits: ClassVar[tuple[str, ...]] = ("ordinal", "continuous", "condorcet")

    def __post_init__(self) -> None:
        require_choice("per", self.per, ("item", "cell"))
        require_choice("family", self.family, multipliers.FAMILIES)
        super().__post_init__()

    def describe(self, traits: frozenset[str]) -> list[str]:
        unit = "item" if self.per == "item" else "subject, item"
        return [multipliers.describe_multiplier("difficulty", unit, self.family, "difficulty_sd")]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if self.per == "cell" and not design.has_repeats("subject", "item"):
            return "no subject is rated twice on an item"
        if design.count_levels(self.per) < 2:
            return f"it needs at least two {self.per}s"
        if self.per == "item" and {Capability.UNPOOLED_ITEM_THRESHOLDS, Capability.LOADINGS} <= traits:
            return "difficulty per item cannot be told from unpooled item thresholds with free loadings"
        return None

    def build(self, graph: Graph) -> Term:
        design = graph.design
        per_cell = self.per == "cell" and design.choose("several subjects", lambda: design.count_levels("subject") > 1)
        dims = design.cell_dims if per_cell else ("item",)
        sd = graph.parameter("difficulty_sd", positive=True)
        return Term("precision", 1 / multipliers.build_multiplier(graph, "difficulty", dims, self.family, sd), dims)
