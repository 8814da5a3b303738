"""Registers a JAX implementation of `Recursion`, the only ccttools Op in a PyMC model. It requires JAX."""

from collections.abc import Callable
from typing import Any

import jax
from pytensor.link.jax.dispatch import jax_funcify

from ccttools.likelihood.recursion import Recursion


@jax_funcify.register(Recursion)
def _funcify_recursion(op: Recursion, **kwargs: Any) -> Callable:
    def run_recursion(*inputs: Any) -> Any:
        start, weights, parents, order = map(jax.numpy.asarray, inputs)

        def fill_row(x: Any, n: Any) -> tuple[Any, None]:
            for k in range(start.shape[1]):
                x = x.at[n, k].add(weights[n, k] @ x.ravel()[parents[n, k]])
            return x, None

        def run_forward(x: Any) -> Any:
            return jax.lax.scan(fill_row, x, order)[0]

        return jax.vjp(run_forward, start)[1](start)[0] if op.backward else run_forward(start)

    return run_recursion
