"""The sampling coordinates of a model. They affect how well chains mix, but not the posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import LogTransform
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from ccttools.likelihood.truncated_normal import TruncationTransform

INITIAL_PRECISION_PER_RATING = 0.2  # approximate information of a logistic rating about its location


@dataclass
class Block:
    """The coordinates of one free variable, and PyMC's unconstrained value as a function of them."""

    coordinates: TensorVariable
    start: np.ndarray
    value: TensorVariable


@dataclass
class Whitening:
    """Reparameterizes a group of normal effects by their approximate conditional posterior.

    If the likelihood of an effect is approximately normal with `precision`, and `weighted_mean` is its mean times
    that precision, then conditional on the prior's mean and SD the effect is

        mean + s^2 (weighted_mean - precision * base) + s * coordinate,    s^2 = sd^2 / (1 + sd^2 * precision),

    with a standard normal coordinate. `base` is the prior mean plus the other terms of the same ratings. The
    parameterization is centred for informative data and non-centred for sparse data. It is a bijection for any
    `precision` and `weighted_mean`, and warmup tunes both. Both are multiplied by `precision_factor`, if the ratings
    inform the effect through a layer of other effects, whose variance is a parameter.
    """

    name: str
    counts: np.ndarray
    precision: SharedVariable
    weighted_mean: SharedVariable
    sd: TensorVariable
    base: TensorVariable
    scale: TensorVariable
    deviation: TensorVariable
    precision_factor: TensorVariable | None = None

    @property
    def states(self) -> list[TensorVariable]:
        """What tuning reads at each point: the deviation, the SD, the base, and the precision factor if any."""
        return [x for x in (self.deviation, self.sd, self.base, self.precision_factor) if x is not None]


@dataclass
class JointWhitening:
    """A `Whitening` of rows whose prior covariance has the factor `cholesky`. All rows have the same precision.

    With S the Cholesky factor of a row's conditional posterior covariance, the row is

        mean + S S' (weighted_mean - precision * base) + S coordinate.
    """

    name: str
    counts: np.ndarray
    precision: SharedVariable
    weighted_mean: SharedVariable
    cholesky: TensorVariable
    base: TensorVariable
    deviation: TensorVariable

    @property
    def states(self) -> list[TensorVariable]:
        """What tuning reads at each point: the deviation, the base, and each row of `cholesky`."""
        return [self.deviation, self.base, *(self.cholesky[k] for k in range(len(self.counts)))]


@dataclass(frozen=True)
class TruncationBounds:
    """The effects at flat `indices` lie above (`direction` 1) or below (-1) a bound near `bound_mean`."""

    indices: np.ndarray
    direction: np.ndarray
    bound_mean: TensorVariable
    bound_variance: np.ndarray


@dataclass
class Coordinates:
    model: pm.Model
    blocks: dict[str, Block] = field(default_factory=dict)
    log_jacobians: list[TensorVariable] = field(default_factory=list)
    whitenings: list[Whitening | JointWhitening] = field(default_factory=list)
    has_truncation: bool = False
    _placeholders: dict[TensorVariable, Callable[[], TensorVariable]] = field(default_factory=dict)

    def add_placeholder(self, build_expression: Callable[[], TensorVariable], ndim: int) -> TensorVariable:
        """Return a placeholder for an expression that `build_expression` can build only once the graph is complete."""
        placeholder = pt.tensor(shape=(None,) * ndim)
        self._placeholders[placeholder] = build_expression
        return placeholder

    def resolve_placeholders(self) -> dict[TensorVariable, TensorVariable]:
        return {placeholder: build_expression() for placeholder, build_expression in self._placeholders.items()}

    def include_coordinates(
        self, other: "Coordinates", names: Mapping[str, str], resolved: Mapping[TensorVariable, TensorVariable]
    ) -> None:
        """Add the coordinates of `other` under their new `names`. `resolved` holds its resolved placeholders."""
        self.blocks |= {names[name]: block for name, block in other.blocks.items()}
        self.log_jacobians += other.log_jacobians
        self.whitenings += [replace(whitening, name=names[whitening.name]) for whitening in other.whitenings]
        self.has_truncation |= other.has_truncation
        self._placeholders |= {placeholder: partial(resolved.__getitem__, placeholder) for placeholder in resolved}

    def add_block(self, rv: TensorVariable, shape: tuple[int, ...]) -> None:
        coordinates = pt.tensor(f"{rv.name} coordinates", shape=(None,) * len(shape))
        self.blocks[rv.name] = Block(coordinates, np.zeros(shape), coordinates)

    def set_initial_value(self, rv: TensorVariable, value: Any) -> None:
        """Start the variational initialization of `rv` at `value`, if `rv` is unconstrained."""
        if rv.name in self.blocks and self.model.rvs_to_transforms[rv] is None:
            self.blocks[rv.name].start[...] = value

    def translate_variable(self, rv: TensorVariable, offset: TensorVariable) -> None:
        """Sample `rv - offset`, if `rv` is unconstrained. `offset` may not depend on `rv`."""
        if rv.name in self.blocks and self.model.rvs_to_transforms[rv] is None:
            self.blocks[rv.name].value = self.blocks[rv.name].value + offset

    def rescale_variable(self, rv: TensorVariable, factor: TensorVariable) -> None:
        """Sample `rv / factor`, if `rv` is unconstrained or log-transformed. `factor` may not depend on `rv`."""
        if rv.name not in self.blocks:
            return
        block, transform = self.blocks[rv.name], self.model.rvs_to_transforms[rv]
        if transform is None:
            self.log_jacobians.append(pt.broadcast_arrays(pt.log(factor), block.coordinates)[0].sum())
            block.value = block.value * factor
        elif isinstance(transform, LogTransform):
            block.value = block.value + pt.log(factor)

    def whiten_effects(
        self,
        rv: TensorVariable,
        sd: Any,
        base: Any,
        counts: np.ndarray,
        pooled: bool = False,
        precision_factor: TensorVariable | None = None,
    ) -> Whitening:
        """Add a whitening for `rv`. The caller passes its `deviation` from the prior mean to `set_unconstrained_value`.

        With `pooled`, all rows have the same precision.
        """
        block = self.blocks[rv.name]
        counts = counts[tuple(slice(n) for n in block.start.shape)]
        counts = counts.mean(0) if pooled else counts
        if precision_factor is not None:  # the factor is the approximate precision for a typical count
            counts = counts / max(counts.mean(), 1) / INITIAL_PRECISION_PER_RATING
        precision = pytensor.shared(INITIAL_PRECISION_PER_RATING * counts)
        weighted_mean = pytensor.shared(np.zeros_like(block.start))
        sd, base = pt.as_tensor(sd, dtype="float64"), pt.as_tensor(base, dtype="float64")
        factor = 1.0 if precision_factor is None else precision_factor
        scale = 1 / pt.sqrt(1 / (sd * sd) + factor * precision)
        deviation = scale * (scale * factor * (weighted_mean - precision * base) + block.coordinates)
        log_scales = pt.log(scale).sum()
        self.log_jacobians.append(log_scales * block.coordinates.shape[0] if pooled else log_scales)
        whitening = Whitening(rv.name, counts, precision, weighted_mean, sd, base, scale, deviation, precision_factor)
        self.whitenings.append(whitening)
        return whitening

    def whiten_jointly(
        self, rv: TensorVariable, cholesky: TensorVariable, base: TensorVariable, counts: np.ndarray
    ) -> TensorVariable:
        """Return the deviation as in `whiten_effects`, for rows whose columns may correlate almost perfectly."""
        block, counts = self.blocks[rv.name], counts.mean(0)
        precision = pytensor.shared(INITIAL_PRECISION_PER_RATING * counts)
        weighted_mean = pytensor.shared(np.zeros_like(block.start))
        standardized_precision = np.eye(len(counts)) + (cholesky.T * precision) @ cholesky
        # Factoring in reverse order makes the scale triangular, without inverting a nearly singular covariance.
        upper = pt.linalg.cholesky(standardized_precision[::-1, ::-1])[::-1, ::-1]
        scale = pt.linalg.solve_triangular(upper, cholesky.T, lower=False).T
        deviation = ((weighted_mean - precision * base) @ scale + block.coordinates) @ scale.T
        self.log_jacobians.append(pt.log(pt.diagonal(scale)).sum() * block.coordinates.shape[0])
        self.whitenings.append(JointWhitening(rv.name, counts, precision, weighted_mean, cholesky, base, deviation))
        return deviation

    def whiten_truncated_effects(
        self, rv: TensorVariable, sd: Any, base: Any, counts: np.ndarray, bounds: TruncationBounds
    ) -> TensorVariable:
        """Return the deviation as in `whiten_effects`, for effects of which the ratings only bound some."""
        self.has_truncation, counts = True, counts.copy()
        counts.flat[bounds.indices] = 0
        whitening = self.whiten_effects(rv, sd, base, counts)
        indices, direction, bound_variance = map(
            pytensor.shared, (bounds.indices, bounds.direction, bounds.bound_variance)
        )
        deviation = whitening.deviation
        untruncated, base, sd = (
            x.ravel()[indices] for x in pt.broadcast_arrays(deviation, whitening.base, whitening.scale)
        )
        # The transform includes `weighted_mean`, because tuning treats that as a shift of the coordinate.
        truncated, slope, *_ = TruncationTransform()(
            direction * untruncated / sd, direction * (base - bounds.bound_mean), sd, bound_variance
        )
        self.log_jacobians.append(pt.log(slope).sum())
        return (
            deviation.ravel()[indices]
            .inc(sd * direction * truncated - untruncated)
            .reshape(self.blocks[rv.name].coordinates.shape)
        )

    def set_unconstrained_value(self, rv: TensorVariable, value: TensorVariable, log_jacobian: Any = None) -> None:
        self.blocks[rv.name].value = value
        if log_jacobian is not None:
            self.log_jacobians.append(log_jacobian)
