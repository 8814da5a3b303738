"""Chains of nutpie's NUTS that can be paused at an exact draw, inspected and resumed."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from typing import Self

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.gaussian import Gaussian, build_address_table, compile_whitened_density
from ccttools.utils.errors import ModelError

STATISTICS = (
    "diverging",
    "depth",
    "maxdepth_reached",
    "n_steps",
    "step_size",
    "mean_tree_accept",
    "energy",
    "logp",
)

_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t, *[ctypes.POINTER(ctypes.c_double)] * 2, ctypes.c_void_p
)


class Chains:
    """nutpie calls back after each draw. The callback records the draw, and blocks while the chain is paused.

    A chain's draws depend only on its seed, not on timing or on the number of cores.
    """

    def __init__(
        self,
        target: Target,
        gaussian: Gaussian,
        rng: np.random.Generator,
        tune: int,
        cores: int,
        target_accept: float,
        starts: np.ndarray,
        record_draw: Callable[[int, int, np.ndarray], None],
        max_draws: int,
    ) -> None:
        """Start a chain at each row of `starts`. Each draw after warmup is passed to `record_draw(chain, draw, x)`."""
        self._record_draw, self._gaussian, self._tune = record_draw, gaussian, tune
        self._address_table, seeds = (
            build_address_table(target, gaussian),
            rng.integers(2**63, size=len(starts)).tolist(),
        )
        self._changed = threading.Condition()
        self._idle_cores, self._requested_count, self._stopped = cores, 0, False
        self._draw_counts, self._is_paused = [0] * len(seeds), [False] * len(seeds)
        self._error: BaseException | None = None
        self._handles = []
        settings = {"draws": max_draws + 1, "tune": tune, "chains": 1, "cores": 1, "target_accept": target_accept}
        # This integrator is exact for a standard normal, which the tuned coordinates nearly are, so steps are longer.
        settings["exact_normal_trajectory"] = True
        with ExitStack() as on_failure:  # a chain left waiting would hang the interpreter's exit
            on_failure.push(self)
            for chain, seed in enumerate(seeds):
                model = self._build_model(chain, gaussian.standardize_point(starts[chain]))
                self._handles.append(
                    nutpie.sample(
                        model, seed=seed, blocking=False, progress_bar=False, return_raw_trace=True, **settings
                    )
                )
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for handle in self._handles:
            handle.cancel()

    def run_to_draw(self, draws: int, on_progress: Callable[[int], None]) -> None:
        """Run until each chain has `draws` draws after warmup."""
        with self._changed:
            self._requested_count = self._tune + draws
            self._changed.notify_all()
            while not (all(self._is_paused) and min(self._draw_counts) == self._requested_count):
                self._changed.wait(0.1)
                on_progress(sum(self._draw_counts))
                if self._error:
                    raise self._error
                for handle in self._handles:
                    try:  # a chain that ends by itself has failed
                        with suppress(TimeoutError):
                            handle.wait(timeout=0.001)  # with timeout=0, nutpie does not poll the chain
                    except RuntimeError as error:
                        raise ModelError(f"Sampling failed: {error}") from error

    def collect_statistics(self) -> dict[str, np.ndarray]:
        """Return the sampler's statistics by chain and draw, for the completed draws."""
        batches = [handle.inspect().get_arrow_trace()[1][0] for handle in self._handles]
        return {
            name: np.stack(
                [pyarrow.array(b.column(name)).to_numpy(False)[self._tune : self._requested_count] for b in batches]
            )
            for name in STATISTICS
        }

    def _handle_draw(self, chain: int, z: np.ndarray) -> None:
        draw_count = self._draw_counts[chain]
        if draw_count == 0 or draw_count == self._requested_count:
            with self._changed:
                self._idle_cores += draw_count > 0
                self._is_paused[chain] = True
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._stopped or (self._idle_cores and draw_count < self._requested_count)
                )
                self._idle_cores -= 1
                self._is_paused[chain] = False
        if draw_count >= self._tune and not self._stopped:
            self._record_draw(chain, draw_count - self._tune, self._gaussian.transform_point(z))
        self._draw_counts[chain] += 1

    def _build_model(self, chain: int, start: np.ndarray) -> CompiledPyMCModel:
        size = self._gaussian.mean.size

        def handle_callback(n: int, n_out: int, z: ctypes.Array, out: ctypes.Array, _: int) -> int:
            try:
                out[0] = 0.0
                self._handle_draw(chain, np.ctypeslib.as_array(z, (size,)))
            except BaseException as error:  # an exception cannot propagate through Rust
                self._error = error
            return 0

        expand = _Callback(handle_callback)
        return CompiledPyMCModel(
            compiled_logp_func=compile_whitened_density(),
            compiled_expand_func=SimpleNamespace(address=ctypes.cast(expand, ctypes.c_void_p).value, keep=expand),
            initial_point_func=lambda seed: start + np.random.default_rng(seed).normal(0, 0.1, size),
            user_data=self._address_table,
            _n_dim=size,
            n_expanded=1,
            shape_info=(["unused"], [slice(0, 1)], [()]),
            dims={},
            _coords={},
            _shapes={},
            shared_data={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )
