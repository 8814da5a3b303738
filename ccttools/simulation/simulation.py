"""Simulates ratings and true parameter values from a model's graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor
import xarray as xr
from pytensor.tensor import TensorVariable

from ccttools.components.alignment import align_draws
from ccttools.components.factors.structure import Structure
from ccttools.components.outcomes.outcome import list_outcomes
from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.evaluation import build_uncompiled_function, substitute_variables
from ccttools.graph.extra_factors import require_forward_sampling
from ccttools.graph.graph import Graph
from ccttools.graph.labelling import build_labelled_dataset
from ccttools.graph.specification import ModelSpecification, build_validated_design
from ccttools.graph.variable import Kind, Substitutions
from ccttools.simulation.outcomes import assign_placeholder_outcomes, assign_simulated_outcome
from ccttools.simulation.parameters import parse_fixed_values
from ccttools.simulation.substitutions import build_substitutions, find_superseded_variables
from ccttools.utils.errors import ModelError, require_integer

type Values = dict[str, np.ndarray]

# Each construct has the required sign with probability 1/2, so this suffices for five constructs.
MAX_SIGN_ATTEMPTS = 200


@dataclass(frozen=True, eq=False)
class Simulation:
    """The result of `Model.simulate`.

    Attributes
    ----------
    ratings : Ratings
        The simulated ratings, with a column for each outcome.
    parameters : xarray.Dataset
        The true values, with the names, dims and labels of a fit's posterior.

    Examples
    --------
    >>> simulation = model.simulate(design, seed=1)
    >>> fit = model.fit(simulation.ratings, seed=1)
    >>> fit.idata["posterior"]["score"].mean(["chain", "draw"]) - simulation.parameters["score"]
    """

    ratings: Ratings
    parameters: xr.Dataset


def simulate_from_model(
    model: ModelSpecification, design: Ratings, seed: int | None = None, parameters: Mapping[str, Any] | None = None
) -> Simulation:
    """Draw a rating for each row of `design`. Parameters that `parameters` omits are drawn from their priors."""
    rng = create_rng(seed)
    design = assign_placeholder_outcomes(model, design)
    placeholder_design = model.build_design(_assign_placeholder_categories(design))
    # With category=None nothing is marginalized, so the graph draws cultures and true classes.
    graph = model.build_graph(
        placeholder_design if _is_single_culture_ordinal(model) else replace(placeholder_design, category=None)
    )
    fixed_values = {
        name: _broadcast_value(graph, name, value, rng) for name, value in parse_fixed_values(graph, parameters).items()
    }
    substitutions = build_substitutions(graph, fixed_values)
    public_values = {name: value for name, value in fixed_values.items() if not graph.variables[name].internal}
    unused = find_superseded_variables(graph, substitutions)
    sampled = [rv for rv in graph.model.free_RVs if rv not in substitutions and rv.name not in unused]
    require_forward_sampling(graph, sampled, potentials_only=False)
    names = [name for name in graph.variables if name not in unused]
    outputs = [graph.variables[name].value for name in names]
    term_values = [term.value for term in graph.terms]
    draw_values = _build_sampler([*outputs, *term_values], substitutions, rng)

    # A fit flips each construct's sign so that it increases with the ratings. Resample if the same flip
    # would change a fixed value.
    for _ in range(MAX_SIGN_ATTEMPTS):
        drawn = dict(zip([*outputs, *term_values], draw_values(), strict=True))
        values = {name: drawn[graph.variables[name].value] for name in names}
        if ignored := _find_mismatches(values, public_values):
            raise ModelError(
                f"{ignored[0]!r} cannot take the value given: in this model it follows from other parameters, "
                "or is determined by a constraint. Print the model to see which."
            )
        ratings = design.with_categories(_draw_categories(model, graph, drawn, rng))
        for outcome in list_outcomes(model):
            regression = graph.regressions[outcome.column]
            (numbers,) = _build_sampler([regression.build_distribution(regression.predictor)], drawn, rng)()
            ratings = assign_simulated_outcome(ratings, graph.design, outcome, numbers)
        aligned = _align_values(model, values, replace(graph.design, category=Design.from_ratings(ratings).category))
        if not _find_mismatches(aligned, {name: values[name] for name in fixed_values if name in values}):
            return Simulation(ratings, build_labelled_dataset(graph, aligned))
        if model.truth.exploratory:  # no other draw would rotate to the fixed values either
            break
    return Simulation(ratings, build_labelled_dataset(graph, values))


def create_rng(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else require_integer("seed", seed, 0))


def _is_single_culture_ordinal(model: ModelSpecification) -> bool:
    return not model.traits & {Capability.CULTURES, Capability.CLASSES, Capability.CONTINUOUS}


def _assign_placeholder_categories(ratings: Ratings) -> Ratings:
    """Return the same rows, with categories under which every item varies and none is reverse-keyed."""
    design = build_validated_design(ratings)
    subject, item = design.compute_index(design.scoring_unit), design.compute_index("item")
    mean_index = np.bincount(item, subject) / np.maximum(np.bincount(item), 1)
    return ratings.with_categories(subject > mean_index[item])


def _build_sampler(
    outputs: Sequence[TensorVariable], substitutions: Substitutions, rng: np.random.Generator
) -> Callable[[], list[np.ndarray]]:
    replacements = {old: pytensor.shared(value, shape=old.type.shape) for old, value in substitutions.items()}
    seed = int(rng.integers(2**63))
    function = build_uncompiled_function([], substitute_variables(outputs, replacements), seed)

    def draw_values() -> list[np.ndarray]:
        try:
            with np.errstate(all="ignore"):
                return [np.array(value) for value in function()]
        except ValueError as error:
            reason = str(error).splitlines()[0]
            raise ModelError(f"The model cannot be drawn from with these parameters: {reason}.") from error

    return draw_values


def _broadcast_value(graph: Graph, name: str, value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Broadcast `value` to the variable's shape, except over structural entries such as zero loadings."""
    variable, design = graph.variables[name], graph.design
    broadcast = np.broadcast_to(value, [design.count_levels(dim) for dim in variable.dims]).copy()
    if variable.dims == ("item", "cut"):
        broadcast[design.get_levels("cut").to_numpy() >= design.n_categories[:, None]] = np.nan
    elif variable.dims == ("construct", "other_construct") and value.size == 1:
        np.fill_diagonal(broadcast, 1)
    elif variable.kind is Kind.LOADINGS and value.shape != broadcast.shape:
        draw_values = _build_sampler([variable.value], {}, rng)
        (first,), (second,) = draw_values(), draw_values()
        is_free = first != second
        # A scalar sets only the free loadings, if there are any, so markers keep their value.
        broadcast = np.where(is_free if value.size == 1 and is_free.any() else first != 0, broadcast, first)
    return broadcast


def _find_mismatches(values: Values, expected: Values) -> list[str]:
    return [
        name
        for name, value in expected.items()
        if not np.allclose(values[name], value, rtol=1e-4, atol=1e-6, equal_nan=True)
    ]


def _draw_categories(
    model: ModelSpecification, graph: Graph, drawn: Substitutions, rng: np.random.Generator
) -> np.ndarray:
    if not all(np.isfinite(drawn[term.value]).all() for term in graph.terms):
        raise ModelError("With these parameters or priors, some of the model's terms are not finite.")
    if "halo keys" in graph.design.choices and "loading" in graph.variables:
        values = {name: drawn[v.value] for name, v in graph.variables.items() if v.value in drawn}
        if model.truth.exploratory:  # rotation determines which items each construct has
            values = _align_values(model, values, graph.design)
        keys = compute_halo_keys(values["loading"], graph.design)
        if (keys < 0).any():
            # A halo follows each item's direction, which is known only now that the loadings are drawn.
            keyed_graph = model.build_graph(graph.design.override_choices({"halo keys": keys}))
            variable_pairs = [(old.value, keyed_graph.variables[name].value) for name, old in graph.variables.items()]
            variable_pairs += [
                (old.value, new.value)
                for old, new in zip(graph.terms, keyed_graph.terms, strict=True)
                if old.role == "thresholds"
            ]
            graph, drawn = keyed_graph, {new: drawn[old] for old, new in variable_pairs if old in drawn}
    return _build_sampler([model.response.build_simulated_ratings(graph)], drawn, rng)()[0]


def compute_halo_keys(loading: np.ndarray, design: Design) -> np.ndarray:
    """Return -1 for single-construct items whose sign opposes the majority's (in a tie, the first's), and else 1."""
    structure = Structure.from_factors(None, design)
    keys = np.ones(len(loading))
    for construct, items in enumerate(structure.items):
        signs = np.where(loading[items, construct] < 0, -1.0, 1.0)
        keys[items] = signs * (np.sign(signs.sum()) or signs[0])
    return np.where(structure.build_q_matrix(len(loading)).sum(1) == 1, keys, 1.0)


def _align_values(model: ModelSpecification, values: Values, design: Design) -> Values:
    draws = {name: value[None, None].copy() for name, value in values.items()}
    align_draws(model, design, draws)
    return {name: value[0, 0] for name, value in draws.items()}
