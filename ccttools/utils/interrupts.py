"""Delivery of Ctrl-C while numba compiles."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

RETRY_SECONDS = 0.1


@contextmanager
def propagate_interrupts() -> Iterator[None]:
    """Make SIGINT end the block with KeyboardInterrupt.

    Python discards an exception that is raised in a finalizer or in one of LLVM's callbacks. numba then either
    continues, or fails with an unrelated error such as "no compiled object yet".
    """
    previous_handler, previous_hook = signal.getsignal(signal.SIGINT), sys.unraisablehook
    if threading.current_thread() is not threading.main_thread() or previous_handler is not signal.default_int_handler:
        yield
        return
    is_interrupted = False
    timers: list[threading.Timer] = []

    def record_interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    def retry_interrupt(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            # An immediate interrupt would be raised, and discarded, in this hook.
            timers.append(threading.Timer(RETRY_SECONDS, _thread.interrupt_main))
            timers[-1].start()
        else:
            previous_hook(unraisable)

    signal.signal(signal.SIGINT, record_interrupt)
    sys.unraisablehook = retry_interrupt
    try:
        yield
    except Exception:
        if not is_interrupted:
            raise
    finally:
        for timer in timers:
            timer.cancel()
        sys.unraisablehook = previous_hook
        signal.signal(signal.SIGINT, previous_handler)
    if is_interrupted:
        raise KeyboardInterrupt
