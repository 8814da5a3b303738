"""Alignment of draws, including user-defined variables, when constructs change sign, unit or orientation.

The transformation of a user-defined variable is unknown. Each candidate rule is tried, and is accepted only if the
ratings' distribution, the extra factors and the user-defined priors are invariant under it.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import islice, product

import numpy as np
import pymc as pm

from ccttools.components.common.thinning import compute_stride
from ccttools.components.factors.factors import Factors
from ccttools.design.design import Design
from ccttools.graph.component import Draws
from ccttools.graph.expressions import Values, build_evaluator, find_input_variables
from ccttools.graph.graph import Graph
from ccttools.graph.specification import ModelSpecification
from ccttools.utils.errors import ModelError

MAX_RULE_COMBINATIONS, MAX_TEST_DRAWS = 20_000, 8
TOLERANCE = {"rtol": 1e-4, "atol": 2e-3, "equal_nan": True}  # large variables are stored as 32-bit floats

type Index = tuple[int, int]  # chain and draw


def align_draws(model: ModelSpecification, design: Design, draws: Draws) -> None:
    """Align `draws` in place. Signs stay as sampled if a user-defined component makes them identifiable."""
    truth, graph = model.truth, None
    if isinstance(truth, Factors) and any(component.is_user_defined for component in model.components):
        graph = model.build_graph(design)
    original = {name: values.copy() for name, values in draws.items()} if graph else {}
    for component in model.components:
        component.align(draws, design)
    if graph is None or transform_user_variables(model, (graph, original), (graph, draws), is_symmetry=True):
        return
    if truth.exploratory or getattr(truth, "marker_threshold", False):
        option = (
            "Fit without it, then pass fit.structure() as factors=" if truth.exploratory else "Drop marker_threshold="
        )
        raise ModelError(f"{describe_non_invariance(model)} {option}.")
    for name, values in original.items():
        draws[name][...] = values


def describe_non_invariance(model: ModelSpecification) -> str:
    names = ", ".join(type(component).__name__ for component in model.components if component.is_user_defined)
    return f"The terms or priors of {names} depend on the unit, origin or orientation of the constructs."


def transform_user_variables(
    model: ModelSpecification, source: tuple[Graph, Draws], target: tuple[Graph, Draws], is_symmetry: bool
) -> bool:
    """Complete the `target` draws, in which only built-in variables are transformed. Return whether that succeeded.

    With `is_symmetry`, all user-defined priors must be invariant; otherwise only those of variables with a rating or
    population dim, such as "rater".
    """
    (old_graph, old), (graph, draws) = source, target
    user_names = [
        k for k in graph.user_variables if k in old and k in draws and np.array_equal(old[k], draws[k], equal_nan=True)
    ]
    if all(name in old and np.array_equal(values, old[name], equal_nan=True) for name, values in draws.items()):
        return True
    free = [name for name in user_names if graph.variables[name].value in graph.model.free_RVs]
    derived = [name for name in user_names if name not in free]
    priors = [k for k in free if is_symmetry or any(map(graph.design.has_population, graph.variables[k].dims))]
    construct_axes = {
        name: graph.variables[name].dims.index("construct") for name in free if _has_one_construct_axis(graph, name)
    }

    rules = _build_rules(old, draws)
    indices = _select_test_draws(draws, rules[1])
    evaluate_old = _build_invariants(model, old_graph, old.keys() - derived, priors)
    evaluate_new = _build_invariants(model, graph, draws.keys() - derived, priors)
    expected = {index: evaluate_old(_get_draw(old, index)) for index in indices}

    def is_invariant(chosen: dict[str, np.ndarray], index: Index) -> bool:
        values, log_jacobian = dict(_get_draw(draws, index)), dict.fromkeys(priors, 0.0)
        for name, rule in chosen.items():
            matrix = rule[index]
            values[name] = _multiply_axis(values[name], matrix, construct_axes[name])
            log_jacobian[name] = np.linalg.slogdet(matrix)[1] * values[name].size / len(matrix)
        actual = evaluate_new(values)
        actual[: len(priors)] = [density + log_jacobian[name] for name, density in zip(priors, actual, strict=False)]
        return all(np.allclose(a, b, **TOLERANCE) for a, b in zip(actual, expected[index], strict=True))  # type: ignore[arg-type]

    for combination in islice(product(rules, repeat=len(construct_axes)), MAX_RULE_COMBINATIONS):
        chosen = dict(zip(construct_axes, combination, strict=True))
        if all(is_invariant(chosen, index) for index in indices):
            for name, rule in chosen.items():
                draws[name][...] = _multiply_axis(
                    draws[name], rule[:, :: _get_stride(draws, name)], 2 + construct_axes[name]
                )
            return _recompute_derived(graph, old, draws, derived)
    return False


def _has_one_construct_axis(graph: Graph, name: str) -> bool:
    dims = graph.variables[name].dims
    return "construct" in dims and "other_construct" not in dims


def _build_rules(old: Draws, new: Draws) -> list[np.ndarray]:
    """Return matrices by chain and draw: the identity, and the transforms of loadings, scores, signs and SDs."""
    of_loadings = np.linalg.pinv(old["loading"].astype(float)) @ new["loading"]
    of_scores, identity = np.linalg.inv(of_loadings).mT, np.eye(of_loadings.shape[-1])
    old_cholesky, new_cholesky = (draws.get("construct_corr_root", identity) for draws in (old, new))
    of_uncorrelated_loadings = np.linalg.inv(old_cholesky) @ of_loadings @ new_cholesky
    diagonal = [np.sign(of_loadings) * identity, np.abs(of_loadings) * identity, np.abs(of_scores) * identity]
    return [np.broadcast_to(identity, of_loadings.shape), of_loadings, of_scores, of_uncorrelated_loadings, *diagonal]


def _select_test_draws(draws: Draws, matrices: np.ndarray) -> list[Index]:
    """Return indices of draws that store every variable: the first, the last, and one per sign pattern."""
    stride = max(_get_stride(draws, name) for name in draws)
    signs = np.sign(np.diagonal(matrices[:, ::stride], axis1=2, axis2=3))
    first = np.unique(signs.reshape(-1, signs.shape[2]), axis=0, return_index=True)[1][:MAX_TEST_DRAWS]
    chains, positions = np.divmod(np.unique([0, *first, signs[..., 0].size - 1]), signs.shape[1])
    return list(zip(chains.tolist(), (positions * stride).tolist(), strict=True))


def _build_invariants(
    model: ModelSpecification, graph: Graph, stored: Collection[str], priors: Sequence[str]
) -> Callable[[Values], list[np.ndarray]]:
    """Return an evaluator of the log densities of `priors`, the extra factors and the response parameters."""
    densities = [pm.logp(rv := graph.variables[name].value, rv, warn_rvs=False).sum() for name in priors]
    factors = [likelihood.build_pointwise() for likelihood in graph.extra_likelihoods]
    return build_evaluator(graph, [*densities, *factors, model.response.parameters(graph)], stored)


def _recompute_derived(graph: Graph, old: Draws, draws: Draws, derived: Sequence[str]) -> bool:
    """Recompute the `derived` variables in place. Return False if one is thinned less than one of its inputs."""
    stored = draws.keys() - derived
    for name in derived:
        outputs, stride = [graph.variables[name].value], _get_stride(draws, name)
        inputs = find_input_variables(graph, outputs, stored)
        if all(key in old and np.array_equal(old[key], draws[key], equal_nan=True) for key in inputs):
            continue
        if any(_get_stride(draws, key) > stride for key in inputs):
            return False
        evaluate, needed = build_evaluator(graph, outputs, stored), {k: draws[k] for k in ("loading", *inputs)}
        for chain, row in np.ndindex(draws[name].shape[:2]):
            draws[name][chain, row] = evaluate(_get_draw(needed, (chain, row * stride)))[0]
    return True


def _get_stride(draws: Draws, name: str) -> int:
    return compute_stride(draws[name], draws["loading"].shape[1])


def _get_draw(draws: Draws, index: Index) -> Values:
    return {name: values[index[0], index[1] // _get_stride(draws, name)] for name, values in draws.items()}


def _multiply_axis(values: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    """Return `values @ matrix` along `axis`. Any leading axes of `matrix` are those of `values`."""
    moved = np.moveaxis(values, axis, -1)
    rows = moved.reshape(*matrix.shape[:-2], -1, matrix.shape[-1])
    return np.moveaxis((rows @ matrix).reshape(moved.shape), -1, axis)
