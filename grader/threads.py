"""Keep torch's threads to the cores that are free.

Its threads wait for each other many times a step. One that has to share its core holds up all the
others, and a small model then trains many times slower than it would on one thread.
"""

import math
import time
from contextlib import suppress

import psutil

from grader.machine import allowed_cores, usable_cores

MAX_THREADS = 8  # the lessons' tensors are small
MIN_INTERVAL_S = 0.2  # the system counts a core's time in hundredths of a second
_BACKGROUND_CORES = 0.4  # the browser and Jupyter itself don't cost a thread


def _busy_elsewhere() -> float:
    """Other processes' seconds of work so far, on the cores that we may use."""
    allowed = set(allowed_cores())
    cores = [t for core, t in enumerate(psutil.cpu_times(percpu=True)) if core in allowed]
    return sum(t.user + t.system + getattr(t, "nice", 0) for t in cores) - time.process_time()


class _Threads:
    def __init__(self) -> None:
        self._read_at: float | None = None
        self._busy = 0.0
        self._chosen = self._most = 0

    def fit(self, *_: object) -> None:
        """Set torch's threads by the load since the last call, and never above its own setting."""
        import torch  # late, since most commands never need it

        if (threads := torch.get_num_threads()) != self._chosen:  # torch's choice, or the user's
            self._chosen, self._most = threads, min(threads, usable_cores(), MAX_THREADS)
        if self._read_at is None or time.monotonic() - self._read_at >= MIN_INTERVAL_S:
            self._chosen = self._most
            with suppress(OSError, psutil.Error):  # a system may hide its load
                self._chosen = min(self._most, self._free_cores()) if self._most > 1 else 1
        if self._chosen != threads:
            torch.set_num_threads(self._chosen)

    def _free_cores(self) -> int:
        if self._read_at is None:
            self._busy, self._read_at = _busy_elsewhere(), time.monotonic()
            time.sleep(MIN_INTERVAL_S)
        busy, now = _busy_elsewhere(), time.monotonic()
        others = (busy - self._busy) / (now - self._read_at)
        self._busy, self._read_at = busy, now
        return max(math.floor(len(allowed_cores()) - others + _BACKGROUND_CORES), 1)


fit_threads = _Threads().fit
