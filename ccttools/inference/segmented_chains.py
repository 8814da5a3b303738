"""Runs long chains as a sequence of shorter segments.

nutpie reserves several times the address space of its maximum number of draws. A run with many draws and parameters
is therefore split into segments, each of which warms up again from the last draw of the previous one.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

import numpy as np

from ccttools.inference.chains import Chains

MAX_SEGMENT_VALUES, MIN_SEGMENT_DRAWS = 20_000_000, 500

type DrawCallback = Callable[[int, int, np.ndarray], None]


class SegmentedChains:
    """Has the interface of `Chains`. `start_chains(starts, record_draw, max_draws)` starts one segment."""

    def __init__(
        self,
        start_chains: Callable[[np.ndarray, DrawCallback, int], Chains],
        starts: np.ndarray,
        record_draw: DrawCallback,
        max_draws: int,
    ) -> None:
        self._start_chains, self._record_draw, self._last_points = start_chains, record_draw, starts.copy()
        self._segment_draws = min(max_draws, max(MAX_SEGMENT_VALUES // starts.shape[1], MIN_SEGMENT_DRAWS))
        self._past_statistics: list[dict[str, np.ndarray]] = []
        self._stack = ExitStack()
        self._start_segment()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run_to_draw(self, draws: int, on_progress: Callable[[int], None]) -> None:
        def report_progress(completed: int) -> None:
            on_progress(completed + self._offset * len(self._last_points))

        while draws > self._offset + self._segment_draws:
            self._chains.run_to_draw(self._segment_draws, report_progress)
            self._past_statistics.append(self._chains.collect_statistics())
            self._stack.close()
            self._start_segment()
        self._chains.run_to_draw(draws - self._offset, report_progress)

    def collect_statistics(self) -> dict[str, np.ndarray]:
        segments = [*self._past_statistics, self._chains.collect_statistics()]
        return {name: np.concatenate([segment[name] for segment in segments], axis=1) for name in segments[0]}

    def _start_segment(self) -> None:
        self._offset = offset = self._segment_draws * len(self._past_statistics)

        def record_draw(chain: int, draw: int, x: np.ndarray) -> None:
            self._last_points[chain] = x
            self._record_draw(chain, offset + draw, x)

        self._chains = self._stack.enter_context(
            self._start_chains(self._last_points.copy(), record_draw, self._segment_draws)
        )
