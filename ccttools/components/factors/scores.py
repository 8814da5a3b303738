"""Subjects' scores on the constructs."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.batch import add_batch_mean
from ccttools.components.common.correlated import get_lkj_eta, report_correlations, whiten_correlated
from ccttools.components.common.effects import Effects
from ccttools.components.common.rescaling import declare_origin, declare_rescaling
from ccttools.components.factors.subject_groups import SubjectGroups
from ccttools.graph.graph import Graph
from ccttools.graph.variable import Kind

DIMS = ("subject", "construct")


def build_scores(
    graph: Graph,
    effects: Effects,
    groups: SubjectGroups | None,
    origin: TensorVariable | None,
    construct_sd: TensorVariable | None,
    correlated: bool,
    precision_factor: TensorVariable | None,
) -> TensorVariable:
    """Return scores by subject and construct. They are sampled in standard units, so a marker costs no efficiency."""
    mean, sd_multiplier = effects.build_mean(graph, unit_size=construct_sd), effects.build_sd_multiplier(graph)
    cholesky = build_score_cholesky(graph, "construct_corr") if correlated else None
    unit = pt.constant(1.0, dtype="float64") if construct_sd is None else construct_sd
    centre = pt.constant(0.0, dtype="float64") if mean is None else mean
    centre = centre if origin is None else centre + origin
    if groups:
        centre = centre + unit * correlate_columns(groups.build_level(graph), cholesky)
    centre = add_batch_mean(graph, centre, unit)
    is_homoscedastic = sd_multiplier is None
    graph.offers["score_prior"] = centre, unit if is_homoscedastic else unit * sd_multiplier
    name, variable_mean = ("score", centre) if is_homoscedastic else ("score_own", pt.constant(0.0, dtype="float64"))

    coordinates, counts = graph.coordinates, graph.design.count_ratings(DIMS)
    if cholesky is None:
        variable = graph.draw(name, pm.Normal, DIMS, internal=not is_homoscedastic, mu=variable_mean, sigma=unit)
        deviation = coordinates.whiten_effects(variable, 1.0, centre / unit, counts, False, precision_factor).deviation
    else:
        chol = cholesky if construct_sd is None else construct_sd[:, None] * cholesky
        variable = graph.draw(name, pm.MvNormal, DIMS, internal=not is_homoscedastic, mu=variable_mean, chol=chol)
        deviation = whiten_correlated(graph, variable, cholesky, centre / unit, counts, precision_factor)
    jacobian = None if construct_sd is None else pt.log(construct_sd).sum() * deviation.shape[0]
    coordinates.set_unconstrained_value(variable, variable_mean + unit * deviation, jacobian)
    if not is_homoscedastic:
        variable = graph.report("score", centre + sd_multiplier * variable, DIMS, quantity=True)
    declare_rescaling(graph, name, in_score_units=True)
    declare_origin(graph, "score")
    return variable


def correlate_columns(values: TensorVariable, cholesky: TensorVariable | None) -> TensorVariable:
    return values if cholesky is None else values @ cholesky.T


def build_score_cholesky(graph: Graph, name: str) -> TensorVariable:
    """Like `build_correlation_cholesky`, for correlations that change sign with the scores."""
    cholesky = build_correlation_cholesky(graph, name)
    declare_rescaling(graph, name, cholesky.name)
    return cholesky


def build_correlation_cholesky(graph: Graph, name: str) -> TensorVariable:
    """Report the construct correlation matrix `name`, and return its Cholesky factor."""
    graph.add_dim("other_construct", graph.design.get_levels("construct"))
    dims, n = ("construct", "other_construct"), graph.design.count_levels("construct")
    if name not in graph.priors:  # uncorrelated while sampling; rotation then gives the correlations
        cholesky = pt.eye(graph.model.dim_lengths[graph.register_dims(dims)[0]])
        cholesky = graph.report(f"{name}_root", cholesky, dims, internal=True, quantity=True)
        report_correlations(graph, name, cholesky @ cholesky.T, dims, cholesky)
        return cholesky
    eta, pair_count = get_lkj_eta(name, graph.priors[name]), n * (n - 1) // 2
    cholesky = graph.draw(f"{name}_root", pm.LKJCorr, dims, internal=True, free_shape=(pair_count,), n=n, eta=eta)
    graph.declare_variable(cholesky.name, kind=Kind.CORRELATION_FACTOR, prior=name)
    # PyMC's coordinate has a heavy tail as a correlation nears 1. For two constructs, this one is Fisher's z.
    z = graph.coordinates.blocks[cholesky.name].coordinates
    graph.coordinates.set_unconstrained_value(cholesky, pt.sinh(z), pt.log(pt.cosh(z)).sum())
    identity = pt.eye(n, dtype="bool")
    report_correlations(graph, name, pt.where(identity, 1.0, cholesky @ cholesky.T), dims, cholesky)
    return cholesky
