"""Transforms a standard normal variable to approximately a normal that is truncated from below."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from ccttools.likelihood.elementary import FLAGS

# Hyperbolas approximate the normal's hazard and the skew. The slope is positive while MAX_VARIANCE_LOSS, SKEW < 1.
HAZARD_OFFSET, HAZARD_SMOOTHING, MAX_VARIANCE_LOSS, SKEW, SKEW_OFFSET = 0.45, 1.1, 0.9, 0.85, 1.35


@numba.njit(**FLAGS)
def _compute_transform(z: np.ndarray, mean: np.ndarray, sd: np.ndarray, bound_variance: np.ndarray) -> np.ndarray:
    result = np.empty((2, 4, z.size))
    for j in range(z.size):
        inverse = 1 / np.sqrt(sd[j] * sd[j] + bound_variance[j])
        cube = inverse * inverse * inverse
        correlation, correlation_by_sd = sd[j] * inverse, bound_variance[j] * cube
        depth, depth_by_sd = HAZARD_OFFSET - mean[j] * inverse, mean[j] * sd[j] * cube
        root = np.sqrt(depth * depth + HAZARD_SMOOTHING)
        hazard = (depth + root) / 2
        rate = hazard / root
        loss = MAX_VARIANCE_LOSS * correlation * correlation * rate  # the proportion that truncation removes
        loss_by_depth = MAX_VARIANCE_LOSS * correlation * correlation * HAZARD_SMOOTHING / (2 * root * root * root)
        loss_by_mean = -loss_by_depth * inverse
        loss_by_sd = loss_by_depth * depth_by_sd + 2 * MAX_VARIANCE_LOSS * correlation * rate * correlation_by_sd

        width, arc = np.sqrt(1 - loss), np.sqrt(z[j] * z[j] + 1)
        skew, skew_by_z = SKEW * (arc - SKEW_OFFSET), SKEW * z[j] / arc
        skewed, skewed_by_z = z[j] + loss * skew, 1 + loss * skew_by_z
        value_by_loss, slope_by_loss = (
            width * skew - skewed / (2 * width),
            width * skew_by_z - skewed_by_z / (2 * width),
        )
        result[0, 0, j] = correlation * hazard + width * skewed
        result[0, 1, j] = result[1, 0, j] = width * skewed_by_z
        result[0, 2, j] = value_by_loss * loss_by_mean - correlation * rate * inverse
        result[0, 3, j] = value_by_loss * loss_by_sd + correlation * rate * depth_by_sd + correlation_by_sd * hazard
        result[1, 1, j] = width * loss * SKEW / (arc * arc * arc)
        result[1, 2, j], result[1, 3, j] = slope_by_loss * loss_by_mean, slope_by_loss * loss_by_sd
    return result


@numba.njit(**FLAGS)
def _compute_outputs(
    z: np.ndarray, mean: np.ndarray, sd: np.ndarray, bound_variance: np.ndarray
) -> tuple[np.ndarray, ...]:
    result = _compute_transform(z, mean, sd, bound_variance)
    return result[0, 0], result[1, 0], result[0, 1:], result[1, 1:]


class TruncationTransform(Op):
    """Maps standard normal `z` to about Normal(mean, sd), truncated below at a Normal(0, sqrt(bound_variance)) bound.

    Outputs that variable, standardized by `mean` and `sd`; its slope in `z`; and the derivatives of each. PyTensor
    would fuse these into one loop that does not vectorise.
    """

    __props__ = ("version",)
    version = zlib.crc32(Path(__file__).read_bytes())

    def make_node(self, z: Any, mean: Any, sd: Any, bound_variance: Any) -> Apply:
        inputs = [pt.as_tensor(x) for x in (z, mean, sd, bound_variance)]
        return Apply(self, inputs, [pt.dvector(), pt.dvector(), pt.dmatrix(), pt.dmatrix()])

    def infer_shape(self, node: Apply, input_shapes: Sequence) -> list:
        return [input_shapes[0]] * 2 + [(3, *input_shapes[0])] * 2

    def perform(self, node: Apply, inputs: Sequence, outputs: Sequence) -> None:
        for output, value in zip(outputs, _compute_outputs(*inputs), strict=True):
            output[0] = value

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        connected = [
            pair
            for pair in zip(cotangents, outputs[2:], strict=False)
            if not isinstance(pair[0].type, DisconnectedType)
        ]
        return [
            *(pt.add(*(cotangent * partials[k] for cotangent, partials in connected)) for k in range(3)),
            disconnected_type(),
        ]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < 3] * 4 for k in range(4)]


@register_funcify_default_op_cache_key(TruncationTransform)
def _funcify_transform(op: TruncationTransform, node: Apply, **kwargs: Any) -> tuple[Callable, int]:
    return _compute_outputs, op.version
