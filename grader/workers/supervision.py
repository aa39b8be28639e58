"""Watch one job from outside, and stop it at a limit or when the grader has gone."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import psutil

from grader.workers.packed_job import Ending
from grader.workers.sandbox import limits
from grader.workers.worker_folder import WorkerFolder

TICK_S = 0.05
# A job that has not had its allowance after this many times as long, and a minute, never will.
PATIENCE = 20


class RunningJob(Protocol):
    pid: int

    def wait(self, timeout: float | None = None) -> int:
        """Its exit code. Raises subprocess.TimeoutExpired if it is still running."""

    def kill(self) -> None: ...


def supervise(job: RunningJob, folder: WorkerFolder, request: dict[str, Any]) -> Ending:
    watchdog = _Watchdog(job.pid, folder.scratch, request["time_limit"])
    while True:
        with suppress(subprocess.TimeoutExpired):
            code = job.wait(TICK_S)
            killed = sys.platform != "win32" and code == -signal.SIGKILL
            return Ending.KILLED if killed else Ending.EXITED if 0 <= code < 256 else Ending.CRASHED
        end = watchdog.tick(folder.step(request["steps"]))
        if end or _has_gone(request["grader"]):
            job.kill()
            job.wait()
            return end or Ending.KILLED


class _Watchdog:
    """Charges a job for computing and for sleeping, but not for waiting on a busy machine."""

    def __init__(self, pid: int, scratch: Path, time_limit: float) -> None:
        self._pid = pid
        self._scratch = scratch
        self._time_limit = time_limit
        self._step = 0
        self._charged = self._waited = 0.0
        self._computed: float | None = None  # its process may have run other jobs before

    def tick(self, step: int) -> Ending | None:
        """Call every TICK_S. Each step has the whole time limit; step 0, the start-up, is free."""
        if step > self._step:
            self._step, self._charged, self._waited = step, 0.0, 0.0
        with suppress(psutil.Error), self._process.oneshot():  # it may have just ended
            self._charge()
            if self._process.memory_info().rss > (limits.MAX_MEMORY_GB + 1) * 2**30:
                return Ending.MEMORY
            if self._process.num_threads() > limits.MAX_THREADS:
                return Ending.THREADS
        if self._step and self._charged > self._time_limit:
            return Ending.TIME
        if self._waited > PATIENCE * self._time_limit + 60:
            return Ending.STARVED
        return Ending.DISK if self._step and self._scratch_is_full() else None

    @cached_property
    def _process(self) -> psutil.Process:
        return psutil.Process(self._pid)

    def _charge(self) -> None:
        computed = sum(self._process.cpu_times()[:2])
        # Only Linux tells a process that sleeps from one that is waiting for its turn.
        asleep = sys.platform != "linux" or self._process.status() in (
            psutil.STATUS_SLEEPING,
            psutil.STATUS_ZOMBIE,  # its first thread has left the others running
        )
        self._charged += max(computed - (self._computed or computed), TICK_S * asleep)
        self._computed = computed
        self._waited += TICK_S  # not the clock, which runs on while a laptop's lid is shut

    def _scratch_is_full(self) -> bool:
        folders, count, size = [str(self._scratch)], 0, 0
        while folders:
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        count, size = count + 1, size + entry.stat(follow_symlinks=False).st_size
                        if count > limits.MAX_SCRATCH_FILES or size > limits.MAX_SCRATCH_MB * 2**20:
                            return True
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # what can't be counted can't be allowed
                return True
        return False


def kill_with_descendants(pid: int) -> None:
    """End a process and all that it started: a Windows venv's `python` launches the real one."""
    with suppress(psutil.Error):
        family = [*(root := psutil.Process(pid)).children(recursive=True), root]
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        if sys.platform == "win32":  # until they have ended, their files can't be removed
            psutil.wait_procs(family, timeout=5)


def _has_gone(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return sys.platform != "win32" and process.status() == psutil.STATUS_ZOMBIE
    return True
