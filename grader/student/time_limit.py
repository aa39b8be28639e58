"""Stop code that runs in this process for too long."""

import _thread
import threading
import time
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")


class Stopped(Exception):
    def __init__(self, seconds: float, by_limit: bool) -> None:
        self.seconds = seconds
        self.by_limit = by_limit  # or else by an interrupt from outside


def run_limited(run: Callable[[], Value], seconds: float) -> Value:
    """Raises Stopped after `seconds` of computing. Time lost to a busy machine does not count."""
    start, cpu_start = time.monotonic(), time.process_time()
    is_over, is_late = threading.Event(), threading.Event()

    def watch() -> None:
        while not is_over.wait(0.1):
            # The processor's time alone would count each of torch's threads.
            if min(time.monotonic() - start, time.process_time() - cpu_start) >= seconds:
                is_late.set()
                _thread.interrupt_main()
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        try:
            return run()
        finally:  # so that no interrupt comes after we have left
            is_over.set()
            watcher.join()
    except KeyboardInterrupt:
        raise Stopped(time.monotonic() - start, is_late.is_set()) from None
