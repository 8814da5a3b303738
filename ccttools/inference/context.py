"""The process-wide settings under which models are compiled and sampled, and the status line shown meanwhile."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import pytensor
from rich.console import Console
from threadpoolctl import threadpool_limits

from ccttools.utils.interrupts import propagate_interrupts


@contextmanager
def configure_sampling() -> Iterator[None]:
    """Use float64, which the compiled code assumes, and one BLAS thread, so that draws do not depend on `cores`."""
    with propagate_interrupts(), pytensor.config.change_flags(floatX="float64"), threadpool_limits(1):
        yield


def show_status(message: str, is_enabled: bool) -> AbstractContextManager:
    """Show `message` with a spinner, for a step of unknown length."""
    return Console(stderr=True).status(message) if is_enabled else nullcontext()
