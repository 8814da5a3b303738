"""Execution of tasks in local processes or on a Dask cluster, through the `Executor` interface."""

import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import loky
from rich.console import Console
from rich.progress import track

from ccttools.utils.errors import ModelError, require_integer

IDLE_TIMEOUT_SECONDS = 120  # idle processes keep their compiled models for the next call until this timeout

# PyTensor's settings and Python's warning filters belong to the process, and a Dask worker may have threads.
_task_lock = threading.RLock()


@dataclass(frozen=True)
class Workers:
    """`count` local processes or a Dask `client`, and the `cores` that one fit may use for its chains."""

    count: int | None = None
    client: Any = None
    cores: int | None = None

    def __post_init__(self) -> None:
        for name, number in (("workers", self.count), ("cores", self.cores)):
            if number is not None:
                require_integer(name, number, 1)
        if self.client is not None and not hasattr(self.client, "get_executor"):
            raise ModelError(f"client must be a dask.distributed.Client, not {type(self.client).__name__}.")
        if self.client is not None and self.count is not None:
            raise ModelError("Give workers= for local processes or client= for a cluster, not both.")

    def compute_cores_per_fit(self, n_tasks: int) -> int:
        """Return `cores` if set. Otherwise divide the CPUs among `n_tasks`, unless `count` or `client` is set."""
        is_configured = self.client is not None or self.count is not None
        return self.cores or (1 if is_configured else max(loky.cpu_count() // max(n_tasks, 1), 1))

    def run_tasks[K, R](self, tasks: Mapping[K, Callable[[], R]], title: str, progress: bool) -> Generator[tuple[K, R]]:
        """Yield each task's key and result as it completes. Closing the generator cancels the other tasks."""
        results = self._generate_results(tasks)
        try:
            yield from track(results, title, total=len(tasks), console=Console(stderr=True), disable=not progress)
        finally:
            results.close()

    def _generate_results[K, R](self, tasks: Mapping[K, Callable[[], R]]) -> Generator[tuple[K, R]]:
        process_count = self.count or max(loky.cpu_count() // (self.cores or 1), 1)
        if self.client is None and min(process_count, len(tasks)) <= 1:
            yield from ((key, task()) for key, task in tasks.items())
            return
        with self._open_executor(min(process_count, len(tasks))) as executor:
            keys = {executor.submit(_run_with_lock, task): key for key, task in tasks.items()}
            for future in as_completed(keys):
                yield keys.pop(future), future.result()

    @contextmanager
    def _open_executor(self, process_count: int) -> Iterator[Executor]:
        if self.client is not None:
            executor = self.client.get_executor(pure=False)
            try:
                yield executor
            finally:
                executor.shutdown(wait=False)  # cancels this call's tasks, and keeps the cluster running
            return
        # Unlike multiprocessing, loky needs no `__main__` guard, and can send classes defined in a notebook.
        pool = loky.get_reusable_executor(process_count, timeout=IDLE_TIMEOUT_SECONDS)
        try:
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


def _run_with_lock[R](task: Callable[[], R]) -> R:
    with _task_lock:
        return task()
