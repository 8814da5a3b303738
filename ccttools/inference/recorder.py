"""Keeps the draws of a graph's variables within a bounded amount of memory."""

import numpy as np
import psutil

from ccttools.graph.component import Draws
from ccttools.inference.backend.target import Target
from ccttools.utils.errors import ModelError

MAX_FLOAT64_SIZE = 1000  # variables with more values than this are kept as 32-bit floats
MAX_THINNED_BYTES = 400e6  # for all high-dimensional variables together
MIN_THINNED_DRAWS = 800  # over all chains; thinning may halve it
MAX_MEMORY_FRACTION = 0.4  # the draws are copied once when sampling ends


class Recorder:
    """Records high-dimensional variables at every `stride`-th draw, and the others at every draw.

    The buffers are allocated for `max_draws`, but occupy physical memory only as they are filled.
    """

    def __init__(self, target: Target, chains: int, min_draws: int, max_draws: int) -> None:
        self.target, self.stride = target, 1
        self._thinned_names = {
            name for name, variable in target.graph.variables.items() if variable.is_high_dimensional
        }
        sizes = {name: int(np.prod(shape)) for name, shape in target.shapes.items()}
        dtypes = {name: np.dtype("f4" if size > MAX_FLOAT64_SIZE else "f8") for name, size in sizes.items()}
        bytes_per_draw = {name: chains * size * dtypes[name].itemsize for name, size in sizes.items()}
        thinned_bytes = sum(bytes_per_draw[name] for name in self._thinned_names)
        unthinned_bytes = sum(bytes_per_draw.values()) - thinned_bytes
        self._thinned_capacity = int(
            min(max_draws, max(MAX_THINNED_BYTES // max(thinned_bytes, 1), -(-MIN_THINNED_DRAWS // chains)))
        )

        memory_limit = MAX_MEMORY_FRACTION * psutil.virtual_memory().total
        if (
            required_bytes := min_draws * unthinned_bytes + min(min_draws, self._thinned_capacity) * thinned_bytes
        ) > memory_limit:
            raise ModelError(
                f"{min_draws} draws in each of {chains} chains need {required_bytes / 1e9:.1f} GB, and the limit is "
                f"{memory_limit / 1e9:.1f} GB ({MAX_MEMORY_FRACTION:.0%} of this computer's memory). "
                "Ask for fewer draws, fit fewer subjects, or leave out terms per cell, form or rater."
            )
        self.max_draws = int(
            np.clip((memory_limit - self._thinned_capacity * thinned_bytes) // unthinned_bytes, min_draws, max_draws)
        )
        self._buffers = {
            name: np.empty(
                (chains, self._thinned_capacity if name in self._thinned_names else self.max_draws, size), dtypes[name]
            )
            for name, size in sizes.items()
        }
        self._filled = 0

    def reset_buffers(self) -> None:
        self.stride, self._filled = 1, 0

    def reserve_draws(self, draw_count: int) -> None:
        """Prepare for `draw_count` draws per chain, doubling `stride` until the thinned variables fit their buffers."""
        while -(-draw_count // self.stride) > self._thinned_capacity:
            for name in self._thinned_names:
                kept = self._buffers[name][:, : -(-self._filled // self.stride) : 2]
                self._buffers[name][:, : kept.shape[1]] = kept
            self.stride *= 2
        self._filled = draw_count

    def record_draw(self, chain: int, draw: int, x: np.ndarray) -> None:
        values = self.target.compute_values(x)
        for name, buffer in self._buffers.items():
            row, remainder = divmod(draw, self._get_stride(name))
            if not remainder:
                buffer[chain, row] = values[self.target.slices[name]]

    def get_draws(self, draw_count: int) -> Draws:
        """Return views of each chain's first `draw_count` draws."""
        return {
            name: buffer.reshape(*buffer.shape[:2], *self.target.shapes[name])[
                :, : -(-draw_count // self._get_stride(name))
            ]
            for name, buffer in self._buffers.items()
        }

    def _get_stride(self, name: str) -> int:
        return self.stride if name in self._thinned_names else 1
